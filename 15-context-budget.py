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

from agent_lessons import model_settings, start
from agno.agent import Agent
from agno.exceptions import OutputCheckError
from agno.models.openai.like import OpenAILike
from agno.run import RunStatus
from agno.run.agent import RunOutput
from agno.run.team import TeamRunOutput
from agno.session import AgentSession
from agno.session.summary import SessionSummary
from openinference.instrumentation.agno import AgnoInstrumentor

WINDOW = 2
BUDGET = 400  # characters of notes, after which the Summariser rewrites them all
LONGEST = 1000  # characters of a message that the Summariser reads, so that its request fits
HOW_TO_SUMMARISE = """Summarise the chat in one short sentence, for an assistant that will not see \
it. Keep the user's names, numbers and corrections, and anything that the assistant chose."""


def as_text(turn: RunOutput | TeamRunOutput) -> str:
    said = turn.input.input_content_string() if turn.input else ""
    reply = str(turn.content)
    return f'The user: "{said[:LONGEST]}" The assistant: "{reply[:LONGEST]}"'


with start(__file__, stores=True, flags={"--builtin": "use Agno's session summaries"}) as lesson:
    AgnoInstrumentor().instrument()
    builtin = "--builtin" in lesson.flags

    summariser = Agent(
        name="Summariser",
        model=OpenAILike(**model_settings()),
        instructions=HOW_TO_SUMMARISE,
        resolve_in_context=False,
    )

    def fold_oldest_turn(session: AgentSession) -> None:
        """Runs after each reply, before the new turn is saved and pushes the oldest one out."""
        earlier = [run for run in session.runs or [] if run.status == RunStatus.completed]
        if len(earlier) < WINDOW:
            return
        chat = as_text(earlier[-WINDOW])
        notes = session.summary.summary if session.summary else ""
        if len(notes) > BUDGET:  # a rewrite can lose a fact, so it waits until it is needed
            chat = f"Earlier:\n{notes}\n{chat}"
            notes = ""
        run = summariser.run(f"<chat>\n{chat}\n</chat>")
        if run.status != RunStatus.completed or not run.content:
            # Agno only logs any other error in a hook, and the oldest turn would be lost unnoted.
            raise OutputCheckError("There is no summary, so the turn is not kept. Try again.")
        session.summary = SessionSummary(f"{notes}\n{run.content}".strip())  # Agno saves it

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions="You are a helpful, concise assistant. Answer in one sentence.",
        resolve_in_context=False,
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
