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
    - The run's span ends at the pause. An approval span has the call, and your answer.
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
INSTRUCTIONS = """You are a railway's booking assistant. Use the tools for fares and bookings, and \
never guess a price. Keep replies short."""


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city."""  # the model reads this line
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return json.dumps({"city": city, "fare": FARES[city.lower()], "currency": "EUR"})


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book one train ticket to a city, when the user asks for a booking."""
    if city.lower() not in FARES:  # a model wrote this argument, so check it before you act on it
        raise ValueError(f"No trains go to {city}.")
    with (lesson.folder / "bookings.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city}", file=bookings)
    return f"Booked a ticket to {city}. It is noted in bookings.txt."


def ask_the_user(paused: RunPausedEvent) -> None:
    for requirement in paused.active_requirements:  # one for each call that is waiting
        call = requirement.tool_execution
        if call and lesson.approve(str(call.tool_name), call.tool_args):  # asks y or n
            requirement.confirm()
        else:  # the model is sent these words as the tool's result
            requirement.reject("The user did not allow this, so it was not done.")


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

    lesson.chat(reply, max_tool_rounds=5, read_ahead=True)
