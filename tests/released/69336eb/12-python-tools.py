"""Lesson 12: functions as tools, one of which needs approval.

Agno writes lesson 06's schemas from each function's signature and docstring, and runs the loop.
A tool that changes something should ask first: the run pauses, and goes on with your answer.

Run
    uv run 12-python-tools.py

Try
    > How much is a train ticket to Porto?
    > Book it.
    Say n, ask again, and say y. The booking is in files/bookings.txt, in the course's home.

Observe in Phoenix
    - A TOOL span sits between two LLM spans: one asks for the tool, and one reads its result.
    - A refused tool never runs. The refusal goes to the model as its result, in the same trace.
    - A tool's exception marks its span as failed. The model is told, and the turn goes on.

Reset
    uv run tools/reset_data.py --lesson 12
"""

from collections.abc import Iterator
import json

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.run.agent import RunPausedEvent
from agno.tools import tool
from openinference.instrumentation.agno import AgnoInstrumentor

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}
REFUSAL = "The user did not allow this, so it was not done. Tell them so, and do not try again."
# Given tools, a small model refuses every other question, unless it is told that it may chat.
INSTRUCTIONS = """You are a friendly assistant. If the user wants a train ticket, always begin by \
calling book_ticket. Otherwise, if the user's message names a city, always begin by calling \
get_fare with that city, whatever the question is. For anything else, just chat, and answer from \
your own knowledge in one sentence."""


def get_fare(city: str) -> str:
    """Get the price of a train ticket to a city. Each has its own."""  # the model reads this
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book a train ticket to a city."""
    if city.lower() not in FARES:  # a model wrote this argument, so check it before you act on it
        raise ValueError(f"No trains go to {city}.")
    with (lesson.folder / "bookings.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city}", file=bookings)
    return f"Booked a ticket to {city}. It is noted in bookings.txt."


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        tools=[get_fare, book_ticket],
        db=lesson.db,
        user_id=lesson.user_id,
        add_history_to_context=True,  # lesson 10, so that "book it" has a meaning
    )

    def reply(line: str) -> Iterator[object]:
        # stream_events adds an event for each tool call, which the chat shows as a step.
        events = agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)
        while True:
            for event in events:
                yield event
            if not isinstance(event, RunPausedEvent):  # a pause is always the last event
                return
            for requirement in event.active_requirements:  # one for each call that is waiting
                call = requirement.tool_execution
                if call and lesson.approve(str(call.tool_name), call.tool_args):  # asks y or n
                    requirement.confirm()
                else:
                    requirement.reject(REFUSAL)
            events = agent.continue_run(
                run_id=event.run_id,
                session_id=event.session_id,
                requirements=event.requirements,
                stream=True,
                stream_events=True,
            )

    lesson.chat(reply, max_tool_rounds=5, read_ahead=True)
