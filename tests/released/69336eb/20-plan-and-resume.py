"""Lesson 20: a plan in session state, and a run that survives being killed.

A long job needs a record of what is done. Session state is a dict that Agno saves with the session,
and the tools here keep a to-do list in it. Agno also saves the run after each tool: a checkpoint.
So a new process can carry on from there, and no tool that finished runs twice. A tool that was
running may have had its effect and yet run again, so a real one should be safe to repeat.

Run
    uv run 20-plan-and-resume.py
    uv run 20-plan-and-resume.py --continue        (after you have killed it)

Try
    > Book tickets to Porto, Faro and Braga.
    After the first booking, press Ctrl-C or close the terminal. Then run it with --continue.

Observe in Phoenix
    - Each tool's result ends with the to-do list, so the model always knows what is left.
    - The resumed run is a new trace. Its first request has the results from before the kill.
    - In the next turn, the list is in the system message.

Reset
    uv run tools/reset_data.py --lesson 20
"""

from collections.abc import Iterator
from typing import Any

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.run import RunContext, RunStatus
from openinference.instrumentation.agno import AgnoInstrumentor

MOST_TOOL_CALLS = 12
STREAM: dict[str, Any] = {"stream": True, "stream_events": True}
INSTRUCTIONS = """You are a knowledgeable tutor who answers questions on every subject: art, \
geography, science, anything. Answer in one sentence, from your own knowledge. If the user wants \
tickets, always begin by calling write_plan with the cities. Then call book_ticket for each city \
that is still to do. The plan so far: {todo}"""


def todo_of(run_context: RunContext) -> dict[str, str]:
    assert run_context.session_state is not None
    todo: dict[str, str] = run_context.session_state.setdefault("todo", {})
    return todo


def progress(todo: dict[str, str]) -> str:
    """The system prompt is not refreshed within a run, so each result carries the list."""
    listed = ", ".join(
        f"[{'x' if state == 'done' else ' '}] {city}" for city, state in todo.items()
    )
    left = [city for city, state in todo.items() if state != "done"]
    return f"{listed}. " + (f"Now call book_ticket for {left[0]}." if left else "All are booked.")


def write_plan(run_context: RunContext, cities: list[str]) -> str:
    """Put cities on the to-do list."""  # Agno fills in run_context, and hides it from the model
    todo = todo_of(run_context)
    for city in cities:
        todo.setdefault(city.title(), "to do")
    return progress(todo)


def book_ticket(run_context: RunContext, city: str) -> str:
    """Book a train ticket to one city, and tick it off."""
    todo, city = todo_of(run_context), city.title()
    if city not in todo:  # the prompt only asks for a plan, and this insists on one
        return "Not booked. First call write_plan, with every city."
    if todo[city] == "done":
        return progress(todo)
    with (lesson.folder / "trip.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city!r}", file=bookings)
    todo[city] = "done"
    return progress(todo)


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Planner",
        # A checkpoint comes after all the calls in a reply, so allow only one call in each.
        model=OpenAIChat(id=model_id(), request_params={"parallel_tool_calls": False}),
        instructions=INSTRUCTIONS,
        tools=[write_plan, book_ticket],
        db=lesson.db,
        user_id=lesson.user_id,
        add_history_to_context=True,
        session_state={"todo": {}},  # how a new session starts
        checkpoint="tool-batch",
    )

    def reply(line: str) -> Iterator[object]:
        yield from agent.run(line, session_id=lesson.session_id, **STREAM)

    def carry_on(_: str) -> Iterator[object]:
        yield from agent.continue_run(last, **STREAM)

    last = agent.get_last_run_output(lesson.session_id)
    if last and last.input and last.status == RunStatus.running:  # it never got to its end
        asked = last.input.input_content_string()
        lesson.show(lesson.ask(carry_on, asked, max_tool_rounds=MOST_TOOL_CALLS))
    lesson.chat(reply, max_tool_rounds=MOST_TOOL_CALLS, read_ahead=True)
