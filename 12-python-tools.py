"""Lesson 12: functions as tools, one of which needs approval.

Agno writes lesson 06's schemas from each function's signature and docstring, and runs the loop.
A tool that changes something should ask first: the run pauses, and goes on with your answer.
It should also be safe to repeat, since a turn can fail just after its tool has run.

Run
    uv run 12-python-tools.py

Try
    > How much is a train ticket to Porto?
    > Book it.
    Say n, ask again, and say y. Then ask "What have I booked?", and type /sent.

Observe in Phoenix
    - A TOOL span sits between two LLM spans: one asks for the tool, and one reads its result.
    - The run's span ends at the pause. An approval span has the call, and your answer.
    - A refused tool never runs. The refusal goes to the model as its result, in the same trace.
    - A tool's exception marks its span as failed. The model is told, and the turn goes on.
    - From the turn after a booking, the system message lists it.

Reset
    uv run tools/reset_data.py --lesson 12
"""

from collections.abc import Iterator
import json
import sys

from agent_lessons import model_settings, start
from agent_lessons.kit.agents import report_errors
from agent_lessons.kit.ledger import Ledger
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run.agent import RunPausedEvent
from agno.tools import tool
from openinference.instrumentation.agno import AgnoInstrumentor

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for fares and bookings, and \
never guess a price. Keep replies short."""


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""  # the model reads this line
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


@tool(requires_confirmation=True)
def book_ticket(city: str, tickets: int = 1) -> str:
    """Book train tickets to a city, when the user asks for a booking.

    Args:
        city: Where the train goes.
        tickets: How many the user wants to that city in all, with any that are already booked.
    """
    if city.lower() not in FARES:  # a model wrote this argument, so check it before you act on it
        raise ValueError(f"No trains go to {city}.")
    # "In all" is what makes this safe to repeat: the same call again finds nothing left to do.
    if not ledger.hold(lesson.user_id, city, tickets):
        return f"Nothing more was booked. {ledger.summary(lesson.user_id)}"
    return f"Booked. The user now has {tickets} to {city}."


def instructions() -> str:
    """Agno leaves a failed turn out of the history, even if it booked. The ledger never forgets."""
    return f"{INSTRUCTIONS}\n{ledger.summary(lesson.user_id)}".strip()


def ask_the_user(paused: RunPausedEvent) -> None:
    for requirement in paused.active_requirements:  # one for each call that is waiting
        call = requirement.tool_execution
        if call and lesson.approve(str(call.tool_name), call.tool_args):  # asks y or n
            requirement.confirm()
        else:  # the model is sent these words as the tool's result
            requirement.reject("The user did not allow this, so it was not done.")


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()
    ledger = Ledger(lesson.db, "12-python-tools")  # a table of bookings, beside Agno's own

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=instructions,  # a function, so Agno calls it at each turn
        resolve_in_context=False,
        tools=[get_fare, book_ticket],
        tool_hooks=[report_errors],  # tells the model that an exception is an error
        db=lesson.db,
        user_id=lesson.user_id,
        add_history_to_context=True,  # lesson 10, so that "book it" has a meaning
        num_history_runs=sys.maxsize,
    )

    def reply(line: str) -> Iterator[object]:
        events = agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)
        while True:
            paused = None
            for event in events:
                if isinstance(event, RunPausedEvent):
                    paused = event
                yield event
            if not paused:
                return
            ask_the_user(paused)
            events = agent.continue_run(  # it may pause again, for another call
                run_id=paused.run_id,
                session_id=paused.session_id,
                requirements=paused.requirements,
                stream=True,
                stream_events=True,
            )

    # Agno would call tools for as long as the model asks. See kit/agents.py for how this stops it.
    lesson.chat(reply, max_tool_rounds=5, read_ahead=True)
