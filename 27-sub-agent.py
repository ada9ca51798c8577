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

from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
import os
from pathlib import Path
import sys

from agent_lessons import OpenAIChat, model_id, show_step, start
from agno.agent import Agent
from agno.run.agent import (
    ModelRequestStartedEvent,
    RunContentEvent,
    RunErrorEvent,
    ToolCallStartedEvent,
)
from openinference.instrumentation.agno import AgnoInstrumentor

SAMPLE = Path(str(files("agent_lessons") / "data" / "ticket-shop"))
LONGEST = 2_000  # characters in a tool's result
LARGEST = 1_000_000  # bytes in a file
MOST_CALLS = 6  # to the model, by the reader, for one question
INSTRUCTIONS = """You are a coding assistant, and the user asks about their project. You cannot \
see its files, so pass each question to ask_reader in full, and never guess. If the reader fails, \
say so. Keep replies short."""
READER = """You answer questions about the project below. You have not seen its files, so call \
search or read_file first, and never guess. Answer in a sentence, and name the file."""


# From here to read_file, this is a copy of lesson 26's reading tools.
def is_off_limits(name: str) -> bool:
    """Hidden names, such as .env and .git, hold secrets. The last two hold only bulk."""
    name = name.lower()  # on macOS and Windows, PROD.ENV opens prod.env
    return name.startswith(".") or name.endswith(".env") or name in ("node_modules", "__pycache__")


def checked(path: str) -> Path:
    """Every path that the model writes comes through here."""
    place = project / path  # an absolute path takes the project's place
    is_plain = place.resolve() == place  # resolve follows each .. and each link
    if not is_plain or not place.is_relative_to(project):
        raise ValueError("A path must be inside the project, with no .. and no link in it.")
    if any(is_off_limits(name) for name in place.relative_to(project).parts):
        raise ValueError(f"{path} is off limits.")
    return place


def files_in(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_off_limits(name))  # skip the others
        for name in sorted(names):
            path = Path(parent, name).relative_to(project).as_posix()
            if not is_off_limits(name) and not (project / path).is_symlink():
                yield path.encode(errors="replace").decode()  # a name may not be UTF-8


def bytes_of(path: str) -> bytes:
    file = checked(path)
    if not file.is_file():
        raise ValueError(f"There is no file {path}. list_files shows what there is.")
    if file.stat().st_size > LARGEST:
        raise ValueError(f"{path} is over {LARGEST:,} bytes, which is too large.")
    data = file.read_bytes()
    if b"\0" in data:
        raise ValueError(f"{path} is binary or UTF-16, and can be read only if saved as UTF-8.")
    return data


def lines_of(data: bytes) -> list[str]:
    return [line.decode("utf-8-sig", errors="replace") for line in data.splitlines()]


def cut(lines: Iterable[str]) -> str:
    """A result that was cut in silence would be taken for the whole."""
    text = ""
    for count, line in enumerate(lines):
        text += f"{line}\n"
        if len(text) > LONGEST:
            return f"{text[:LONGEST]}\n[Cut after {count} whole lines. There is more.]"
    return text


def lines_with(words: list[str]) -> list[str]:
    """A model's words are seldom all in one line. So any will do, and more of them rank higher."""
    scores: dict[str, int] = {}
    for path in files_in(project):
        with suppress(ValueError, OSError):  # a file that cannot be read
            for number, line in enumerate(lines_of(bytes_of(path)), 1):
                lowered = line.lower()
                if score := sum(word in lowered for word in words):
                    scores[f"{path}:{number}: {line}"] = score
    return sorted(scores, key=lambda line: scores[line], reverse=True)


def list_files(folder: str = ".") -> str:
    """List the project's files, or those of one folder."""
    return cut(files_in(checked(folder))) or "That is not a folder with files in it."


def search(words: str) -> str:
    """Look up a name, a value or a topic in the project's files. Give one or two words."""
    found = cut(lines_with(words.lower().split()))
    return found or "No line of a readable file has any of those words."


def read_file(path: str, first_line: int = 1) -> str:
    """Read a file. If the result is cut, read on from a later first_line."""
    data = bytes_of(path)
    return cut(lines_of(data)[max(first_line - 1, 0) :]) or "There are no lines there."


# What is new begins here.
def ask_reader(question: str) -> str:
    """Get the answer to any question about the project, from an agent that reads its files."""
    reader = Agent(  # it has no database and no history, so it starts from nothing
        name="Reader",
        model=OpenAIChat(id=model_id()),
        instructions=f"{READER}\n\nIts files:\n{list_files()}",
        resolve_in_context=False,
        tools=[list_files, search, read_file],  # it works unwatched, so it may not edit
    )
    calls, answer = 0, ""
    for event in reader.run(question, stream=True, stream_events=True):
        match event:
            case ModelRequestStartedEvent() if calls == MOST_CALLS:  # leaving the loop ends the run
                return f"The reader was stopped after {MOST_CALLS} calls, with no answer."
            case ModelRequestStartedEvent():
                calls += 1
                answer = ""  # only the words of its last call are the answer
            case RunContentEvent():
                answer += event.content or ""
            case ToolCallStartedEvent(tool=call) if call:
                show_step("Reader", f"{call.tool_name} {call.tool_args}")
            case RunErrorEvent():  # Agno does not raise
                return f"The reader failed: {event.content}"
    return cut(answer.splitlines())


with start(__file__, stores=True, flags={"--project DIR": "a project of your own"}) as lesson:
    AgnoInstrumentor().instrument()

    project = Path(lesson.options.get("--project") or SAMPLE).expanduser().resolve()
    if not project.is_dir():
        show_step("No project", f"{project} is not a folder. Give --project a folder.")
        sys.exit(2)
    show_step("Project", str(project))

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions=INSTRUCTIONS,
        tools=[ask_reader],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    lesson.chat(agent, max_tool_rounds=20, read_ahead=True)  # the reader's rounds count too
