"""Lesson 20: a plan in session state, and a run that survives being killed.

A long job needs a record of what is done. Session state is a dict that Agno saves with the session,
and the tools here keep a to-do list in it. Agno also saves the run after each tool: a checkpoint.
So a new process can carry on from there, and no tool that finished runs twice. A tool that was
running may or may not have had its effect. The course tells you and the model so, and never runs
it again without asking you. Agno alone would, so a real tool should be safe to repeat.

Run
    uv run 20-plan-and-resume.py
    uv run 20-plan-and-resume.py --continue        (after you have killed it)

Try
    > Book tickets to Porto, Faro and Braga.
    After the first booking, press Ctrl-C or close the terminal. Then run it with --continue.

Observe in Phoenix
    - Each tool's result is the to-do list, so the model always knows what is left.
    - The resumed run is a new trace. Its first request has the results from before the kill.
    - In the next turn, the list is in the system message.

Reset
    uv run tools/reset_data.py --lesson 20
"""

from collections.abc import Iterator
import json

from agent_lessons import OpenAIChat, model_id, show_step, start
from agno.agent import Agent
from agno.run import RunContext, RunStatus
from openinference.instrumentation.agno import AgnoInstrumentor

MOST_TOOL_CALLS = 12
CITIES = ("Porto", "Faro", "Coimbra", "Braga")
INSTRUCTIONS = """You are a railway's booking assistant. When the user asks for tickets, write a \
plan of the cities that they name, and then book each one. End with one sentence that says what \
you have booked.
The plan so far: {todo}"""  # Agno fills this in from the session's state


def todo_of(run_context: RunContext) -> dict[str, str]:
    """Each city in the plan, and whether it is "to do" or "done"."""
    assert run_context.session_state is not None
    todo: dict[str, str] = run_context.session_state.setdefault("todo", {})
    return todo


def still_to_do(todo: dict[str, str]) -> list[str]:
    return [city for city in todo if todo[city] != "done"]


def progress(todo: dict[str, str]) -> str:
    """The system prompt is not refreshed within a run, so each result carries the list."""
    return json.dumps(todo)


def user_named(city: str, run_context: RunContext) -> bool:
    messages = run_context.messages or []  # this turn's, and the history that was sent with it
    lines = [str(message.content) for message in messages if message.role == "user"]
    return any(city.lower() in line.lower() for line in lines)


def check(city: str, run_context: RunContext) -> None:
    """A model chose this city, so check it before you act on it."""
    if city not in todo_of(run_context) and not user_named(city, run_context):
        raise ValueError(f"Nothing was changed: the user did not ask for {city}.")
    if city not in CITIES:
        raise ValueError(f"Nothing was changed: no trains go to {city}.")


def write_plan(run_context: RunContext, cities: list[str]) -> str:
    """Set the list of cities that are still to be booked. This books nothing."""
    todo = todo_of(run_context)  # Agno fills in run_context, and hides it from the model
    cities = [city.title() for city in cities]
    for city in cities:
        check(city, run_context)
    for city in still_to_do(todo):  # the user may have had a change of mind
        del todo[city]
    for city in cities:
        todo.setdefault(city, "to do")  # a city that is done stays done
    return progress(todo)


def book_ticket(run_context: RunContext, city: str) -> str:
    """Book one train ticket to a city, and mark it as done in the plan."""
    todo = todo_of(run_context)
    city = city.title()
    check(city, run_context)  # for one ticket, a model may well skip the plan
    if todo.get(city) == "done":
        raise ValueError(f"Not booked again: {city} is already done.")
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
        return agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)

    def resume(run_id: str | None) -> Iterator[object]:
        return agent.continue_run(
            run_id=run_id, stream=True, stream_events=True, session_id=lesson.session_id
        )

    if last := agent.get_last_run_output(lesson.session_id):
        if last.input and last.status == RunStatus.running:  # it never got to its end
            asked, run_id = last.input.input_content_string(), last.run_id
            turn = lesson.ask(lambda _: resume(run_id), asked, max_tool_rounds=MOST_TOOL_CALLS)
            lesson.show(turn)
        elif left := still_to_do(agent.get_session_state(lesson.session_id)["todo"]):
            show_step("Still to book", f"{', '.join(left)}. To go on with the plan, say so.")
    lesson.chat(reply, max_tool_rounds=MOST_TOOL_CALLS, read_ahead=True)
