"""Lesson 15: a window of recent turns, and a rolling summary.

Lesson 10's request grows for ever. Here only the last two turns are replayed. As a turn leaves
that window, a second model call folds your line into a summary, which rides in the system prompt.
The request stops growing. The price is that call, and what is left out: the old replies, for one.

Run
    uv run 15-context-budget.py
    uv run tools/compare.py 15 10

Try
    > I am going to Porto, and my seat number is 47. Just say OK.
    > Name one sight to see there, in a sentence.
    > Name one dish to try there, in a sentence.
    > Name one thing to pack, in a sentence.
    > Name one souvenir to buy, in a sentence.
    > Name one day trip to take, in a sentence.
    > What is my seat number?
    Then type /sent.

Observe in Phoenix
    - From the third turn on, each request has six messages, and the Summariser runs after it.
    - The last request does not have your first line. The seat number is in the system message.

Reset
    uv run tools/reset_data.py --lesson 15
"""

from agent_lessons import OpenAIChat, TurnFailed, model_id, start
from agno.agent import Agent
from agno.run import RunStatus
from agno.session import AgentSession
from agno.session.summary import SessionSummary
from openinference.instrumentation.agno import AgnoInstrumentor

WINDOW = 2
HOW_TO_SUMMARISE = """You keep short notes about the user. Add any fact that their new message
states, with its names and numbers. Leave out questions and requests. If there is nothing to add,
repeat the notes."""
TASK = """Notes so far: {notes}

The user said: "{said}"

Do not answer that. Write the facts known about the user, in one sentence of under 30 words."""

with start(__file__, stores=True) as lesson:
    AgnoInstrumentor().instrument()

    summariser = Agent(
        name="Summariser", model=OpenAIChat(id=model_id()), instructions=HOW_TO_SUMMARISE
    )

    def fold_oldest_turn(session: AgentSession) -> None:
        window = [run for run in session.runs or [] if run.status == RunStatus.completed][-WINDOW:]
        if len(window) < WINDOW:
            return
        oldest = window[0]  # the turn that has just been answered is about to push it out
        said = oldest.input.input_content_string() if oldest.input else ""
        notes = session.summary.summary if session.summary else "(none yet)"
        run = summariser.run(TASK.format(notes=notes, said=said))
        if run.status != RunStatus.completed or not run.content:
            raise TurnFailed("The Summariser gave no summary, so the turn is not kept. Try again.")
        session.summary = SessionSummary(summary=run.content)  # Agno saves it with the session

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions="You are a helpful, concise assistant.",
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=WINDOW,
        post_hooks=[fold_oldest_turn],
        add_session_summary_to_context=True,
    )
    lesson.chat(agent)
