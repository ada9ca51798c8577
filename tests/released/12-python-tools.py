"""Lesson 12: functions as tools, one of which needs approval.

Agno writes lesson 06's schemas from each function's signature and docstring, and runs the loop.
A tool that changes something should ask first: the run pauses, and goes on with your answer.
While tools are on offer, the small local model often declines questions that need none.

Run
    uv run 12-python-tools.py

Try
    > How much is a train ticket to Porto?
    > Book me a ticket to Faro.
    Say n, ask again, and say y. The booking is in files/bookings.txt, in the course's home.

Observe in Phoenix
    - A TOOL span sits between two LLM spans: one asks for the tool, and one reads its result.
    - A refused tool never runs. The refusal goes to the model as its result, in the same trace.
    - A tool's exception marks its span as failed. The model is told, and the turn goes on.

Reset
    uv run tools/reset_data.py --lesson 12
"""

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.tools import tool
from openinference.instrumentation.agno import AgnoInstrumentor

FARES = {"porto": 27, "faro": 23, "coimbra": 19, "braga": 34}


def get_fare(city: str) -> str:
    """Get the price of a train ticket to a city."""  # the model reads this line
    if city.lower() not in FARES:
        raise ValueError(f"No trains go to {city}.")
    return f"One ticket to {city} costs {FARES[city.lower()]} euros."


@tool(requires_confirmation=True)
def book_ticket(city: str) -> str:
    """Book a train ticket to a city."""
    with (lesson.folder / "bookings.txt").open("a", encoding="utf-8") as bookings:
        print(f"One ticket to {city}", file=bookings)
    return f"Booked a ticket to {city}. It is noted in bookings.txt."


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions="You are a helpful, concise assistant.",
        tools=[get_fare, book_ticket],
    )
    # When the run pauses, the chat asks you, and then calls agent.continue_run().
    lesson.chat(agent, max_tool_rounds=5)
