"""Case 3: the dear ticket.

A ticket to Porto costs 27 euros, and that is not what this assistant says. PRICES comes from the
railway's accounts, which are right. Find out why, and mend it.

Try
    > How much is a ticket to Porto?
"""

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

PRICES = {"porto": 2700, "faro": 2350, "braga": 3400}


def get_fare(city: str) -> str:
    """Get the price of one train ticket to a city, in euros."""
    if city.lower() not in PRICES:
        raise ValueError(f"No trains go to {city}.")
    return str(PRICES[city.lower()])


with start(__file__) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Ticket Desk",
        model=OpenAILike(**model_settings()),
        instructions="You are a railway's ticket desk. Use the tool for fares. Keep replies short.",
        resolve_in_context=False,
        tools=[get_fare],
    )
    lesson.chat(agent)
