"""Lesson 29: keep a long session with bulky tool results inside a budget.

What fills an agent's context is seldom the talk. It is the results of its tools. So we take the
cheapest step first: cap each result, then clear the old ones, and only then pay for a summary.
This changes what is sent, and never what is stored. The sizes here are tiny, so that five lines
show every step.

Run
    uv run 29-compaction.py

Try
    > I am Ada, and I travel with a bicycle. When is the first train to Porto?
    > Look up the first train to Faro.
    > Look up the first train to Braga.
    > Look up the first train to Coimbra.
    > What do I travel with?
    Watch for the Compacted lines. Then type /sent.

Observe in Phoenix
    - A long result is cut, and says so. An old one is a short note, and its call is still there.
    - The Summariser runs only when clearing is not enough, and it reads no tool's result.
    - Between two compactions, each request begins as the last one did, so the cache holds.
    - A booking is in the system message, even when its turn is gone.

Reset
    uv run tools/reset_data.py --lesson 29
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from agent_lessons import TurnFailed, model_settings, show_step, start
from agent_lessons.kit.agents import REFUSAL, cap_results, capped, completed, report_errors
from agent_lessons.kit.ledger import Ledger
from agent_lessons.kit.trains import trains_to
from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai.like import OpenAILike
from agno.run import RunStatus
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor

LONGEST = 300  # characters of one result, or of one note
BUDGET = 1300  # characters of history, above which it is compacted
GOAL = 1000  # and down to here, so that a few turns can go by before the next time
CLEARED = "(An old result was cleared. Call the tool again if you need it.)"
INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for times and bookings, and \
never guess. Answer in one sentence."""
HOW_TO_SUMMARISE = """Write one short sentence with all that the user says about themselves in \
this chat, with its names and numbers. Leave out what can be looked up again."""

Turn = list[Message]  # a line, its calls and their results, and the reply


def timetable(city: str, from_hour: int = 0) -> str:
    """Get the times of the trains to a city."""
    trains = [train for train in trains_to(city) if int(train.leaves[:2]) >= from_hour]
    lines = [f"Leaves at {t.leaves} from platform {t.platform}, for {t.to}." for t in trains]
    return "\n".join(lines) or "No train leaves so late."


def book_ticket(city: str, tickets: int = 1) -> str:
    """Book train tickets to a city, when the user asks. Give the number that they want in all."""
    trains_to(city)  # it raises if there is no such station
    if not lesson.approve("book_ticket", {"city": city, "tickets": tickets}):
        return REFUSAL
    if not ledger.hold(lesson.user_id, city.strip(), tickets):
        return f"Nothing more was booked. {ledger.summary(lesson.user_id)}"
    return f"Booked. The user now has {tickets} to {city}."


@dataclass
class View:
    """How much of the stored conversation is still sent. It is saved as the session's state."""

    cleared: int = 0  # so many turns, from the first, have lost their results
    summarised: int = 0  # and so many are only in the notes
    notes: str = ""


def history(turns: list[Turn], view: View) -> list[Message]:
    """Turns go whole, and a cleared result leaves its message, so no call is without an answer."""
    messages = []
    for number in range(view.summarised, len(turns)):
        for stored in turns[number]:
            # A copy, marked so that Agno does not store it again as part of the new turn.
            message = stored.model_copy(update={"from_history": True})
            if message.role == "tool" and number < view.cleared:
                message.content = CLEARED
            messages.append(message)
    return messages


def size(messages: list[Message]) -> int:
    calls = [call["function"] for message in messages for call in message.tool_calls or []]
    return sum(len(message.content or "") for message in messages) + sum(map(len, map(str, calls)))


def compact(turns: list[Turn], view: View) -> None:
    if size(history(turns, view)) <= BUDGET:
        return
    # The newest turn stays whole, for a follow-up's sake, unless it is too large by itself.
    view.cleared = len(turns) - 1 if size(turns[-1]) <= GOAL else len(turns)
    if size(history(turns, view)) <= GOAL:
        show_step("Compacted", f"results are cleared, up to turn {view.cleared}")
        return
    view.notes = summary_of(turns[view.summarised : view.cleared], view.notes)
    view.summarised = view.cleared
    show_step("Compacted", f"summarised up to turn {view.summarised}: {view.notes}")


def summary_of(turns: list[Turn], notes: str) -> str:
    chat = "".join(
        f"{message.role}: {capped(str(message.content), BUDGET)}\n"
        for turn in turns
        for message in turn
        if message.role != "tool" and message.content
    )
    if len(notes) > LONGEST:  # as in lesson 15: a rewrite can lose a fact, so it waits until now
        chat, notes = f"Earlier: {notes}\n{chat}", ""
    note = completed(summariser.run(f"<chat>\n{chat}</chat>")).content
    if not note:
        raise TurnFailed("The Summariser wrote nothing, so your line was not sent. Try again.")
    return f"{notes} {capped(note, LONGEST)}".strip()


def reply(line: str) -> Iterator[object]:
    session = agent.get_session(lesson.session_id)
    runs = session.runs if session and session.runs else []
    turns = [
        [message for message in run.messages or [] if message.role != "system"]
        for run in runs
        if isinstance(run, RunOutput) and run.status == RunStatus.completed
    ]
    view = View(**agent.get_session_state(lesson.session_id).get("view", {})) if runs else View()
    compact(turns, view)

    notes = f"<summary>\n{view.notes}\n</summary>" if view.notes else ""
    bookings = ledger.summary(lesson.user_id)  # an effect is never left to a summary
    agent.system_message = "\n\n".join(filter(None, [INSTRUCTIONS, notes, bookings]))
    agent.additional_input = [*history(turns, view)]  # in place of add_history_to_context
    state = {"view": asdict(view)}
    return agent.run(
        line, stream=True, stream_events=True, session_id=lesson.session_id, session_state=state
    )


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()
    ledger = Ledger(lesson.db, "29-compaction")

    summariser = Agent(
        name="Summariser",
        model=OpenAILike(**model_settings()),
        instructions=HOW_TO_SUMMARISE,
        resolve_in_context=False,
    )
    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        resolve_in_context=False,
        tools=[timetable, book_ticket],
        tool_hooks=[report_errors, cap_results(LONGEST)],
        db=lesson.db,
        user_id=lesson.user_id,
    )
    lesson.chat(reply, read_ahead=True)
