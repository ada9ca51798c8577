"""Lesson 27: hand the reading to a sub-agent, and keep only its answer.

In lesson 26, all that the agent reads stays in its history. Here a second agent does the reading,
with a fresh context for each question, and only its answer comes back. The parent's requests stay
small, but the total can be higher: there are more calls, and the reader forgets what it has read.
Lesson 14's team splits work by subject. This splits it to keep one context clean, and the
sub-agent is only a tool, which is a function that runs an agent.
After its first answer, the local model may reply without asking the reader. For a long chat, use
a stronger one.

Run
    uv run 27-sub-agent.py
    uv run 27-sub-agent.py --project DIR
    uv run tools/compare.py 27 26        (the two lessons' requests and tokens, side by side)

Try
    > What is the support email?
    > Read refunds.py. What does its function return if too few hours are left?
    Then type /sent.

Observe in Phoenix
    - The Reader's AGENT span is inside the parent's TOOL span, in the same trace.
    - The Reader begins each question with two messages: its instructions, and the question.
    - What its tools return is in the Reader's requests, and in none of the parent's.
    - If the Reader fails or loops, the parent gets that as the tool's result, and still replies.

Reset
    uv run tools/reset_data.py --lesson 27
"""

import re
import sys

from agent_lessons import DATA, TurnFailed, model_settings, show_step, start
from agent_lessons.kit.agents import checked, report_errors
from agent_lessons.kit.file_tools import FileTools
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from agno.run.agent import ModelRequestStartedEvent, RunContentEvent, ToolCallStartedEvent
from httpx2 import Response
from openai import DefaultHttpxClient
from openinference.instrumentation.agno import AgnoInstrumentor

LONGEST = 2_000  # characters in the reader's answer
INSTRUCTIONS = """You are a coding assistant, and the user asks about their project. You cannot \
see its files, so pass each question to ask_reader in full, and never guess. If the reader fails, \
say so. Keep replies short."""
READER = """You answer questions about the project below. You have not seen its files, so call \
search or read_file first, and never guess. Answer in a sentence, and name the file."""

was_cut_off = False  # the reader's last reply, by the model's limit on length


def note_ending(response: Response) -> None:
    """The server says why a reply ended, but Agno does not pass that on."""
    global was_cut_off
    was_cut_off = bool(re.search(rb'"finish_reason":\s*"length"', response.read()))


def ask_reader(question: str) -> str:
    """Get the answer to any question about the project, from an agent that reads its files."""
    reader = Agent(  # it has no database and no history, so it starts from nothing
        name="Reader",
        model=OpenAILike(**model_settings(), client_params={"http_client": readers_client}),
        instructions=f"{READER}\n\nIts files:\n{project.list_files()}",
        resolve_in_context=False,
        tools=[project.list_files, project.search, project.read_file],  # none that edits
        tool_hooks=[report_errors],
    )
    answer = ""
    try:
        for event in checked(reader.run(question, stream=True, stream_events=True)):
            match event:
                case ModelRequestStartedEvent():
                    answer = ""  # only the words of its last call are the answer
                case RunContentEvent():
                    answer += event.content or ""
                case ToolCallStartedEvent(tool=call) if call:
                    show_step("Reader", f"{call.tool_name} {call.tool_args}")
    except TurnFailed as failure:  # an error, or too many rounds of tools
        return f"The reader failed: {failure}"
    if was_cut_off or len(answer) > LONGEST:
        return f"{answer[:LONGEST]}\n[The reader's answer was cut off. Ask for less at a time.]"
    return answer or "The reader failed: it gave no answer."


with start(__file__, stores=True, flags={"--project DIR": "a project of your own"}) as lesson:
    AgnoInstrumentor().instrument()

    project = FileTools(lesson.options.get("--project") or DATA / "ticket-shop")
    show_step("Project", str(project.folder.path))
    readers_client = DefaultHttpxClient(event_hooks={"response": [note_ending]})

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=INSTRUCTIONS,
        resolve_in_context=False,
        tools=[ask_reader],
        tool_hooks=[report_errors],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    lesson.chat(agent, read_ahead=True)
