"""Lesson 09: a stateless agent, on Agno.

Agno's Agent is lesson 04's class with streaming, tools and storage built in. With no database it
keeps nothing: each request is the system prompt and your line. The system prompt is more than
the instruction that you see here, because markdown=True adds a line to it.

Run
    uv run 09-basic-agent.py

Try
    > My name is Ada. Write a haiku about coding.
    > What is my name?
    > Make it funnier, in under 20 words.
    Then type /sent.

Observe in Phoenix
    - Each line is one trace with one LLM span: its messages, output, latency and tokens.
    - Every request has two messages. Your name and the haiku are in neither.
    - Agno makes up a session id, so the Sessions tab groups the turns. Nothing is stored.
    - The system message has your instruction, and Agno's line about Markdown.

Reset
    uv run tools/reset_data.py --lesson 09
"""

from collections.abc import Iterator

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

INSTRUCTIONS = """You are a helpful assistant. Keep replies very short, and never apologise. \
If you don't know, say: I don't know."""

with start(__file__) as lesson:
    AgnoInstrumentor().instrument()  # from here on, each run is traced in Phoenix

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),  # the server in .env, or else the local model
        instructions=INSTRUCTIONS,
        markdown=True,
        resolve_in_context=False,  # or Agno would fill in any {name} or $name in your line
    )

    def reply(line: str) -> Iterator[object]:
        """An event for each step of the run, and for each piece of text. The chat prints them."""
        return agent.run(line, stream=True, stream_events=True)

    lesson.chat(reply)
