"""Lesson 20: a plan in session state, and a run that survives being killed.

A long job needs a record of what is done. Session state is a dict that Agno saves with the session,
and the tools here keep a to-do list in it. Agno also saves the run after its tools: a checkpoint.
So a new process can carry on from there. A tool may have had its effect just before the kill, and
the model will then ask for it again. That does no harm, because booking is safe to repeat.

Run
    uv run 20-plan-and-resume.py
    uv run 20-plan-and-resume.py --continue        (after you have killed it)

Try
    > Book tickets to Porto, Faro and Braga.
    When you see a booking, close the terminal or press Ctrl-C. Then run it with --continue.

Observe in Phoenix
    - Each tool's result is the to-do list, so the model always knows what is left.
    - After a kill, the run goes on in a new trace, and is sent the results that it had.
    - After Ctrl-C, Agno will not go on with the run. A new one is sent the line, and the list.
    - In the next turn, the list is in the system message.

Reset
    uv run tools/reset_data.py --lesson 20
"""

from collections.abc import Iterator
from functools import partial
import json
import sys

from agent_lessons import model_settings, show_step, start
from agent_lessons.kit.agents import report_errors
from agent_lessons.kit.ledger import Ledger
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run import RunContext, RunStatus
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor

MOST_ROUNDS = 12  # of tool calls, in one turn
CITIES = ("Porto", "Faro", "Coimbra", "Braga")
INSTRUCTIONS = """You are a railway's booking assistant. When the user asks for tickets, write a \
plan of the cities that they name, and then book each one. End with one sentence that says what \
you have booked."""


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


def book_ticket(run_context: RunContext, city: str, tickets: int = 1) -> str:
    """Book train tickets to a city, and mark it as done in the plan.

    Args:
        city: Where the train goes.
        tickets: How many the user wants to that city in all, with any that are already booked.
    """
    todo = todo_of(run_context)
    city = city.title()
    check(city, run_context)  # for one city, a model may well skip the plan
    ledger.hold(lesson.user_id, city, tickets)  # lesson 12: a second time, it does nothing
    todo[city] = "done"  # a kill may lose this line's work, but not the ledger's
    return progress(todo)


def instructions(run_context: RunContext) -> str:
    plan = f"The plan so far: {progress(todo_of(run_context))}"
    return f"{INSTRUCTIONS}\n{plan}\n{ledger.summary(lesson.user_id)}".strip()


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()
    ledger = Ledger(lesson.db, "20-plan-and-resume")

    agent = Agent(
        name="Planner",
        # A checkpoint follows all the calls in a reply, so ask for one. Not every server obeys.
        model=OpenAILike(**model_settings(), request_params={"parallel_tool_calls": False}),
        instructions=instructions,
        resolve_in_context=False,
        tools=[write_plan, book_ticket],
        tool_hooks=[report_errors],
        db=lesson.db,
        user_id=lesson.user_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
        checkpoint="tool-batch",
    )

    def reply(line: str) -> Iterator[object]:
        return agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)

    def carry_on(last: RunOutput, line: str) -> Iterator[object]:
        if last.status != RunStatus.running:  # it failed, or Ctrl-C ended it, so it starts again
            return reply(line)
        return agent.continue_run(
            run_id=last.run_id, stream=True, stream_events=True, session_id=lesson.session_id
        )

    if (last := agent.get_last_run_output(lesson.session_id)) and last.input:
        has_begun = any(m.role == "tool" and not m.from_history for m in last.messages or [])
        if has_begun and last.status != RunStatus.completed:
            asked = last.input.input_content_string()
            lesson.show(lesson.ask(partial(carry_on, last), asked, max_tool_rounds=MOST_ROUNDS))
        elif left := still_to_do(agent.get_session_state(lesson.session_id).get("todo", {})):
            show_step("Still to book", f"{', '.join(left)}. To go on with the plan, say so.")
    lesson.chat(reply, max_tool_rounds=MOST_ROUNDS, read_ahead=True)
