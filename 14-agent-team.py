"""Lesson 14: a leader that delegates to specialists.

A team is an agent whose one tool is "ask a member". When it routes, the member's answer is the
reply. When it coordinates, the answer goes back to the leader, which may ask again, and which
writes the reply itself. That can combine two members' work, and it costs more calls.

Run
    uv run 14-agent-team.py
    uv run 14-agent-team.py --coordinate

Try
    > What should I eat in Porto?
    > How do I get from Lisbon to Faro?
    Then type /sent.

Observe in Phoenix
    - The member's AGENT span is inside the leader's trace. Its input is the task that it was set.
    - The member is sent its own instructions and that task, and nothing of the leader's.
    - Routing ends with the member's call. Coordinating ends with one more call by the leader.

Reset
    uv run tools/reset_data.py --lesson 14
"""

from agent_lessons import OpenAIChat, model_id, start
from agno.agent import Agent
from agno.team import Team, TeamMode
from openinference.instrumentation.agno import AgnoInstrumentor

# This takes the place of the long prompt that Agno would write, so that you can read all of it.
LEADER = """You lead a team of travel experts. Delegate each question to the member who knows its \
subject. A member sees only the task that you write, so put the whole question in it.

The members' ids:
- food: dishes, drinks and restaurants
- transport: trains, buses, flights and getting around"""

with start(__file__, flags={"--coordinate": "let the leader write the reply"}) as lesson:
    AgnoInstrumentor().instrument()

    food = Agent(
        id="food",
        name="Food Expert",
        model=OpenAIChat(id=model_id()),
        instructions="You are an expert on food. Answer in one short sentence.",
    )
    transport = Agent(
        id="transport",
        name="Transport Expert",
        model=OpenAIChat(id=model_id()),
        instructions="You are an expert on transport. Answer in one short sentence.",
    )
    routing = "--coordinate" not in lesson.flags
    team = Team(
        name="Leader",
        model=OpenAIChat(id=model_id()),
        system_message=LEADER,
        members=[food, transport],
        mode=TeamMode.route if routing else TeamMode.coordinate,
        tool_choice="required" if routing else "auto",  # a router must never answer by itself
    )
    lesson.chat(team, read_ahead=True)
