"""Lesson 11: facts about a user that outlive a conversation.

No history is replayed here. After each reply, a second model call picks out facts about you, and
they are stored under your name. Agno writes them into the system prompt of every later request.
The model only reads: our code decides what to keep, and which old fact a new one replaces.
With --builtin, Agno's own memory manager does the picking, and /sent shows what that costs.

Run
    uv run 11-long-term-memory.py
    uv run 11-long-term-memory.py --builtin

Try
    > I live in Coimbra, and I am allergic to nuts.
    > I have moved to Braga. I am allergic to milk, too.
    > /new
    > Which city do I live in?
    Then type /sent, /memories and /forget all.

Observe in Phoenix
    - Each trace has two LLM spans: the reply, then the Extractor.
    - In the new session the facts are in the system message, and no earlier turn is sent.
    - Both allergies are there, and only the newer city.
    - Another --user is sent none of them.
    - With --builtin there is no Extractor. Agno's manager has a much longer prompt, and tools.

Reset
    uv run tools/reset_data.py --lesson 11
"""

from collections.abc import Iterator
from typing import Literal

from agent_lessons import TurnFailed, model_settings, start
from agent_lessons.kit.agents import completed
from agno.agent import Agent
from agno.db.schemas import UserMemory
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor
from pydantic import BaseModel

INSTRUCTIONS = """You are a helpful, concise assistant. Answer in one sentence. If a fact about \
the user is not in your memories, say that they have not told you."""
WHAT_TO_KEEP = """As one line of JSON, say whether the message is a statement, a question or \
hypothetical. Then list the lasting facts that it states, and who each is about: "I" for the \
writer. A topic is name, age, home, job, diet, allergy or other. If the message ends a known fact, \
list that too, as "ended".

Known: job: nurse. Message: Hang on, I'm a vet now. My aunt is 80.
{"kind": "statement", "facts": [{"who": "I", "topic": "job", "value": "vet", "status": "true"}, \
{"who": "my aunt", "topic": "age", "value": "80", "status": "true"}]}
Known: has a van. Message: I swapped the van for a bike, is that wise?
{"kind": "statement", "facts": [{"who": "I", "topic": "other", "value": "has a van", "status": \
"ended"}, {"who": "I", "topic": "other", "value": "has a bike", "status": "true"}]}
Known: home: Rome. Message: if I worked on Mars, would I be cold?
{"kind": "hypothetical", "facts": []}
Known: home: Rome. Message: Hello, nice weather! Where do I live?
{"kind": "question", "facts": []}"""
ONE_AT_A_TIME = ("name", "age", "home", "job")  # a new home replaces the old; an allergy does not


class Fact(BaseModel):
    who: str
    # Free to name its own topics, a model would file one city under "home" and one under "city".
    topic: Literal["name", "age", "home", "job", "diet", "allergy", "other"]
    value: str
    status: Literal["true", "ended"]

    def text(self) -> str:
        return self.value if self.topic == "other" else f"{self.topic}: {self.value}"


class Facts(BaseModel):
    kind: Literal["statement", "question", "hypothetical"]  # decided first, before any fact
    facts: list[Fact]


def store(fact: Fact, memories: list[UserMemory]) -> None:
    """Add the fact, if it is true. Then remove each memory that it repeats, ends or replaces."""
    if fact.status == "true":  # first, so that a crash in between loses nothing
        memory = UserMemory(fact.text(), topics=[fact.topic], user_id=lesson.user_id)
        lesson.db.upsert_user_memory(memory)
    replaces = fact.status == "true" and fact.topic in ONE_AT_A_TIME
    for old in memories:
        same_words = old.memory.lower() == fact.text().lower()
        same_topic = fact.topic in (old.topics or [])
        if same_words or (replaces and same_topic):
            lesson.db.delete_user_memory(str(old.memory_id), user_id=lesson.user_id)


def remember(said: str) -> None:
    known = [memory.memory for memory in agent.get_user_memories(lesson.user_id) or []]
    run = extractor.run(f"Known: {'; '.join(known) or 'nothing'}. Message: {said}")
    found = completed(run).content  # Agno would return an error as if it were the reply
    if not isinstance(found, Facts):
        raise TurnFailed("The Extractor gave no list of facts, so none was kept. Try again.")
    if found.kind == "hypothetical":
        return
    for fact in found.facts:
        is_news = fact.status == "ended" or fact.text() not in known
        if fact.who == "I" and is_news:
            store(fact, agent.get_user_memories(lesson.user_id) or [])


with start(__file__, stores=True, flags={"--builtin": "use Agno's own memory manager"}) as lesson:
    AgnoInstrumentor().instrument()
    builtin = "--builtin" in lesson.flags

    extractor = Agent(
        name="Extractor",
        model=OpenAILike(**model_settings()),
        instructions=WHAT_TO_KEEP,
        output_schema=Facts,  # lesson 07 again
        resolve_in_context=False,
    )
    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=INSTRUCTIONS,
        db=lesson.db,  # lesson 10's database
        user_id=lesson.user_id,  # memories belong to a user, and not to a session
        resolve_in_context=False,
        update_memory_on_run=builtin,
        add_memories_to_context=True,
    )

    def reply(line: str) -> Iterator[object]:
        yield from agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)
        if not builtin:
            remember(line)

    lesson.chat(reply)
