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

from collections.abc import Iterator

from agent_lessons import TurnFailed, model_settings, start
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run.team import ToolCallStartedEvent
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
        model=OpenAILike(**model_settings()),
        instructions="You are an expert on food. Answer in one short sentence.",
        resolve_in_context=False,
    )
    transport = Agent(
        id="transport",
        name="Transport Expert",
        model=OpenAILike(**model_settings()),
        instructions="You are an expert on transport. Answer in one short sentence.",
        resolve_in_context=False,
    )
    routing = "--coordinate" not in lesson.flags
    team = Team(
        name="Leader",
        model=OpenAILike(**model_settings()),
        system_message=LEADER,
        resolve_in_context=False,
        members=[food, transport],
        mode=TeamMode.route if routing else TeamMode.coordinate,
        tool_choice="required" if routing else "auto",  # a router must never answer by itself
    )

    def reply(line: str) -> Iterator[object]:
        for event in team.run(line, stream=True, stream_events=True):
            if routing and isinstance(event, ToolCallStartedEvent) and event.tool:
                member = (event.tool.tool_args or {}).get("member_id")
                if member not in (food.id, transport.id):  # or Agno's complaint would be the reply
                    raise TurnFailed(f"The leader asked for {member}, who is no member. Try again.")
            yield event

    lesson.chat(reply, max_tool_rounds=5, read_ahead=True)
