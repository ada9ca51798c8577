"""Case 1: the lost seat.

Passengers say that this assistant forgets their seat, but only sometimes. A conversation with it
can run to ten turns. Find out why, and mend it.

Try
    > My seat is 47.
    > Say hello.
    > Name a city in Portugal.
    > Name a river there.
    > What is my seat?
"""

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    agent = Agent(
        name="Travel Companion",
        model=OpenAILike(**model_settings()),
        instructions="You are a train passenger's companion. Answer in a few words.",
        resolve_in_context=False,
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
    )
    lesson.chat(agent)
