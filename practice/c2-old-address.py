"""Case 2: the old address.

A customer has moved, and has said so. The assistant still has them in the old city. Find out why,
and mend it.

Try
    > I live in Porto.
    > I have moved to Faro.
    > Where do I live?
"""

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.db.schemas import UserMemory
from agno.models.openai.like import OpenAILike
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor
from pydantic import BaseModel


class Home(BaseModel):
    city: str | None


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    extractor = Agent(
        name="Extractor",
        model=OpenAILike(**model_settings()),
        instructions="As JSON, give the city where the writer now lives, or null if none is named.",
        resolve_in_context=False,
        output_schema=Home,
    )

    def remember(run_output: RunOutput, agent: Agent) -> None:
        assert run_output.input
        found = extractor.run(run_output.input.input_content_string()).content
        if not isinstance(found, Home) or not found.city:
            return
        memories = agent.get_user_memories(lesson.user_id) or []
        homes = [memory for memory in memories if "home" in (memory.topics or [])]
        if not homes:  # so that no fact is stored twice
            home = UserMemory(f"Lives in {found.city}", topics=["home"], user_id=lesson.user_id)
            lesson.db.upsert_user_memory(home)

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions="You are a railway's assistant. Answer in one sentence.",
        resolve_in_context=False,
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        post_hooks=[remember],
        add_memories_to_context=True,
    )
    lesson.chat(agent)
