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

import sys

from agent_lessons import OpenAIChat, SqliteDb, model_id, start
from agno.agent import Agent
from openinference.instrumentation.agno import AgnoInstrumentor

INSTRUCTIONS = """You are a helpful assistant. Keep replies very short, and never apologise. \
If you don't know, say: I don't know."""

with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()  # from here on, each run is traced in Phoenix

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),  # OPENAI_MODEL_ID, or else the local model
        instructions=INSTRUCTIONS,
        markdown=True,
        db=lesson.postgres_db or SqliteDb(db_file=lesson.db_file),  # a class can share PostgreSQL
        user_id=lesson.user_id,
        add_history_to_context=True,  # without this, turns are saved but never sent
        num_history_runs=sys.maxsize,  # all of them: Agno's default is only the last 3
    )
    # With stream=True, run() yields events as the words arrive, and the chat prints them.
    lesson.chat(lambda line: agent.run(line, stream=True, session_id=lesson.session_id))
