"""Lesson 15: a window of recent turns, and a rolling summary.

Lesson 10's request grows for ever. Here only the last two turns are replayed. As a turn leaves
that window, a second model call adds a note of it to a summary, which rides in the system prompt.
A summary that outgrows its budget is rewritten, so the request stops growing. The price is that
call, and whatever it leaves out. With --builtin, Agno writes the summary, and /sent shows its cost.

Run
    uv run 15-context-budget.py
    uv run 15-context-budget.py --builtin
    uv run tools/compare.py 15 10

Try
    > I am going to Porto, and my seat number is 47.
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
    - With --builtin, the whole conversation is summarised after every turn, so that call grows.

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
BUDGET = 400  # characters of notes, after which the Summariser rewrites them all
LONGEST = 1000  # characters of a message that the Summariser reads, so that its request fits
HOW_TO_SUMMARISE = """Summarise the chat in one short sentence that starts "The user says". Keep \
the user's names, numbers and corrections, and anything that the assistant chose."""

with start(__file__, stores=True, flags={"--builtin": "use Agno's session summaries"}) as lesson:
    AgnoInstrumentor().instrument()
    builtin = "--builtin" in lesson.flags

    summariser = Agent(
        name="Summariser", model=OpenAIChat(id=model_id()), instructions=HOW_TO_SUMMARISE
    )

    def fold_oldest_turn(session: AgentSession) -> None:
        window = [run for run in session.runs or [] if run.status == RunStatus.completed][-WINDOW:]
        if len(window) < WINDOW:
            return
        oldest = window[0]  # the turn that has just been answered is about to push it out
        said = oldest.input.input_content_string() if oldest.input else ""
        chat = f'The user: "{said[:LONGEST]}" The assistant: "{str(oldest.content)[:LONGEST]}"'
        notes = session.summary.summary if session.summary else ""
        if len(notes) > BUDGET:  # each rewrite can lose a fact, so until now we only added
            chat, notes = f"Earlier:\n{notes}\n{chat}", ""
        run = summariser.run(f"<chat>\n{chat}\n</chat>")
        if run.status != RunStatus.completed or not run.content:
            raise TurnFailed("The Summariser gave no summary, so the turn is not kept. Try again.")
        session.summary = SessionSummary(f"{notes}\n{run.content}".strip())  # Agno saves it

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions="You are a helpful, concise assistant. Answer in one sentence.",
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=WINDOW,
        post_hooks=[] if builtin else [fold_oldest_turn],
        enable_session_summaries=builtin,
        add_session_summary_to_context=True,
    )
    lesson.chat(agent)
