"""Lesson 11: facts about a user that outlive a conversation.

No history is replayed here. After each reply, a second model call picks out facts about you, and
they are stored under your name, one for each topic, so that a correction replaces the old fact.
Agno writes them into the system prompt of every later request.
With --builtin, Agno's own memory manager does the picking, and /sent shows what that costs.

Run
    uv run 11-long-term-memory.py
    uv run 11-long-term-memory.py --builtin

Try
    > I live in Coimbra, and I am vegetarian.
    > Actually, I have moved to Braga.
    > /new
    > Which city do I live in?
    Then type /sent, /memories and /forget all.

Observe in Phoenix
    - Each trace has two LLM spans: the reply, then the Extractor.
    - In the new session the facts are in the system message, and no earlier turn is sent.
    - Only the newer city is there: both had the same topic.
    - Another --user is sent none of them.
    - With --builtin there is no Extractor. Agno's manager has a much longer prompt, and tools.

Reset
    uv run tools/reset_data.py --lesson 11
"""

from typing import Literal

from agent_lessons import OpenAIChat, TurnFailed, model_id, start
from agno.agent import Agent
from agno.db.schemas import UserMemory
from agno.run.agent import RunOutput
from openinference.instrumentation.agno import AgnoInstrumentor
from pydantic import BaseModel

INSTRUCTIONS = """You are a helpful, concise assistant. Answer in one sentence. If a fact about \
the user is not in your memories, say that they have not told you."""
WHAT_TO_KEEP = """As one line of JSON, say whether the message is a statement, a question or \
hypothetical. Then list the lasting facts that it states about people, and who each is about: "I" \
for the writer. If a fact changes a known topic, use that topic again, with its whole new value.

Known: job: nurse. Message: No, hang on, I'm a vet. I'm Kim, and my aunt is 80.
{"kind": "statement", "facts": [{"who": "I", "topic": "job", "value": "vet"}, {"who": "I", \
"topic": "name", "value": "Kim"}, {"who": "my aunt", "topic": "age", "value": "80"}]}
Known: home: Rome. Message: if I worked on Mars, would I be cold?
{"kind": "hypothetical", "facts": []}
Known: pets: a dog. Message: I have a hen too, what do they eat?
{"kind": "statement", "facts": [{"who": "I", "topic": "pets", "value": "a dog and a hen"}]}
Known: home: Rome. Message: Hello, nice weather! Where do I live?
{"kind": "question", "facts": []}"""


class Fact(BaseModel):
    who: str  # asked to leave a fact out, a small model keeps it: so it labels, and our code drops
    topic: str
    value: str


class Facts(BaseModel):
    kind: Literal["statement", "question", "hypothetical"]  # decided first, before any fact
    facts: list[Fact]


with start(__file__, stores=True, flags={"--builtin": "use Agno's own memory manager"}) as lesson:
    AgnoInstrumentor().instrument()
    builtin = "--builtin" in lesson.flags

    extractor = Agent(
        name="Extractor",
        model=OpenAIChat(id=model_id()),
        instructions=WHAT_TO_KEEP,
        output_schema=Facts,  # lesson 07 again
    )

    def remember(run_output: RunOutput, agent: Agent) -> None:
        assert run_output.input
        memories = agent.get_user_memories(lesson.user_id) or []
        known = "; ".join(memory.memory for memory in memories) or "nothing"
        said = run_output.input.input_content_string()
        found = extractor.run(f"Known: {known}. Message: {said}").content
        if not isinstance(found, Facts):
            raise TurnFailed("The Extractor gave no list of facts, so none was kept. Try again.")
        ids = {topic: memory.memory_id for memory in memories for topic in memory.topics or []}
        real = [] if found.kind == "hypothetical" else found.facts
        news = {fact.topic.lower(): fact.value for fact in real if fact.who == "I"}
        for topic, value in news.items():
            memory = UserMemory(f"{topic}: {value}", topics=[topic], user_id=lesson.user_id)
            memory.memory_id = ids.get(topic)  # with an old memory's id, it replaces that memory
            lesson.db.upsert_user_memory(memory)

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        db=lesson.db,  # lesson 10's database
        user_id=lesson.user_id,  # memories belong to a user, and not to a session
        session_id=lesson.session_id,
        post_hooks=[] if builtin else [remember],  # runs after each reply
        update_memory_on_run=builtin,
        add_memories_to_context=True,
    )
    lesson.chat(agent)  # given an agent, the chat calls run() for us
