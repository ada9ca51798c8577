"""Lesson 11: facts about a user that outlive a conversation.

No history is replayed here. After each reply, a second model call picks out facts about you, and
they are stored under your name. Agno writes them into the system prompt of every later request.
Its update_memory_on_run=True does the picking for you, with a much longer prompt.

Run
    uv run 11-long-term-memory.py

Try
    > I live in Coimbra, and I am vegetarian. Just say hello.
    > /new
    > Which city do I live in?
    Then type /sent, /memories and /forget all.

Observe in Phoenix
    - Each trace has two LLM spans: the reply, then the Extractor.
    - In the new session the facts are in the system message, and no earlier turn is sent.
    - Another --user is sent none of them.

Reset
    uv run tools/reset_data.py --lesson 11
"""

from agent_lessons import OpenAIChat, TurnFailed, model_id, start
from agno.agent import Agent
from agno.db.schemas import UserMemory
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor
from pydantic import BaseModel

WHAT_TO_KEEP = """List the facts that the user states about themselves. A question is not a fact.
"I'm a nurse and I own a dog. Any tips?" gives {"facts": ["Is a nurse", "Owns a dog"]}
"What is my job?" gives {"facts": []}"""


class Facts(BaseModel):
    facts: list[str]


with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    extractor = Agent(
        name="Extractor",
        model=OpenAIChat(id=model_id()),
        instructions=WHAT_TO_KEEP,
        output_schema=Facts,  # lesson 07 again
    )

    def remember(run_output: RunOutput, agent: Agent) -> None:
        assert run_output.input
        found = extractor.run(run_output.input.input_content_string()).content
        if not isinstance(found, Facts):
            raise TurnFailed("The Extractor gave no list of facts, so none was kept. Try again.")
        known = {memory.memory for memory in agent.get_user_memories(lesson.user_id) or []}
        for fact in dict.fromkeys(found.facts):
            if fact not in known:
                lesson.db.upsert_user_memory(UserMemory(memory=fact, user_id=lesson.user_id))

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions="You are a helpful, concise assistant.",
        db=lesson.db,
        user_id=lesson.user_id,  # memories belong to a user, and not to a session
        session_id=lesson.session_id,
        post_hooks=[remember],  # runs after each reply
        add_memories_to_context=True,
    )
    lesson.chat(agent)
