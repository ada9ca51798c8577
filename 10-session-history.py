"""Lesson 10: a stored conversation, replayed.

This is lesson 09 plus a database and a session. Agno saves each turn, and puts the saved turns in
front of your next line. It is lesson 03's list, kept on disk, so it outlives the program.
The session's id says which conversation to load and to add to, and /new changes it.

Run
    uv run 10-session-history.py
    uv run 10-session-history.py --continue        (pick up your latest session)

Try
    > My name is Ada. Write a haiku about coding.
    > What is my name?
    > Make it funnier, in under 20 words.
    Then type /sent.

Observe in Phoenix
    - Each request holds every earlier turn, so input tokens climb.
    - The Sessions tab groups a conversation's traces, across restarts too.
    - Another --user gets another session, even under the same --session name.

Reset
    uv run tools/reset_data.py --lesson 10
"""

from collections.abc import Iterator
import sys

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

INSTRUCTIONS = """You are a helpful assistant. Keep replies very short, and never apologise. \
If you don't know, say: I don't know."""

with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()  # from here on, each run is traced in Phoenix

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),  # the server in .env, or else the local model
        instructions=INSTRUCTIONS,
        markdown=True,
        resolve_in_context=False,  # or Agno would fill in any {name} or $name in your line
        db=lesson.postgres_db or SqliteDb(db_file=str(lesson.db_file)),  # a class shares Postgres
        user_id=lesson.user_id,
        add_history_to_context=True,  # without this, turns are saved but never sent
        num_history_runs=sys.maxsize,  # all of them: Agno's default is only the last 3
    )

    def reply(line: str) -> Iterator[object]:
        """An event for each step of the run, and for each piece of text. The chat prints them."""
        return agent.run(line, stream=True, stream_events=True, session_id=lesson.session_id)

    lesson.chat(reply)
