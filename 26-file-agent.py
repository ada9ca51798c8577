"""Lesson 26: an agent that lists, searches, reads and edits a project's files.

A project does not fit in a request, so the model fetches the parts that it needs. These four tools
are the core of a coding assistant. The model writes their arguments, so our code checks each path,
cuts each long result, and shows you each edit before it is made. Nothing is ever executed.
Ask the local model for one look-up or one small edit at a time. To trace a bug through several
files, give the same tools to a stronger model.

Run
    uv run 26-file-agent.py        (on a copy of a small sample project)
    uv run 26-file-agent.py --project DIR

Try
    > What is the refund fee?
    > Change it to 5.
    > Read ../../lessons.db
    Say y to the edit. Then type /sent.

Observe in Phoenix
    - No file's text is sent until a tool returns it. From then on, it is in every request.
    - A path that leaves the project is a failed TOOL span. The model is told, and the turn goes on.
    - An edit's TOOL span has an approval span inside it, with your answer.

Reset
    uv run tools/reset_data.py --lesson 26
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
import difflib
from importlib.resources import files
import os
from pathlib import Path
import re
import shutil
import sys
from tempfile import TemporaryDirectory

from agent_lessons import OpenAIChat, model_id, show_step, start
from agno.agent import Agent
from openinference.instrumentation.agno import AgnoInstrumentor

SAMPLE = Path(str(files("agent_lessons") / "data" / "ticket-shop"))
LONGEST = 2_000  # characters in a tool's result
LARGEST = 1_000_000  # bytes in a file
INSTRUCTIONS = """You are a coding assistant, and the user asks about the project below. Search or \
read its files before you answer, and never guess. Edit only when the user asks for a change. To \
edit, first search for the line, and then replace it. Keep replies short."""

last_read: dict[Path, bytes] = {}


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
    last_read[checked(path)] = data
    return cut(lines_of(data)[max(first_line - 1, 0) :]) or "There are no lines there."


def edited(data: bytes, old: str, new: str) -> bytes:
    """It works on bytes, so the rest of the file keeps its encoding and its line ends."""
    if not new.isascii() and "\N{REPLACEMENT CHARACTER}" in data.decode(errors="replace"):
        raise ValueError("That file is not saved as UTF-8, so only ASCII can be added to it.")
    line_end = b"\r\n" if b"\r\n" in data else b"\n"
    old_bytes, new_bytes = (re.sub(rb"\r?\n", line_end, text.encode()) for text in (old, new))
    if not old or data.count(old_bytes) != 1:
        text = cut(lines_of(data))  # a model that guessed the old text can now copy it
        raise ValueError(f"The old text must be in the file exactly once. The file has:\n{text}")
    if old_bytes == new_bytes:
        raise ValueError("That edit would change nothing.")
    return data.replace(old_bytes, new_bytes)


def save(file: Path, data: bytes) -> None:
    """All or nothing, so that a full disk cannot leave half a file."""
    with TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(shutil.copy(file, folder))  # a copy has the file's permissions
        draft.write_bytes(data)
        draft.replace(file)


def replace(path: str, old: str, new: str) -> str:
    """Edit a file: replace the exact text old, which must be in it once, with new."""
    file, before = checked(path), bytes_of(path)
    if last_read.get(file, before) != before:
        raise ValueError(f"{path} has changed since you read it, so it was not edited.")
    after = edited(before, old, new)
    diff = difflib.unified_diff(lines_of(before), lines_of(after), path, path, lineterm="")
    print(*diff, sep="\n", file=lesson.output)
    if not lesson.approve("replace", {"path": path, "old": old, "new": new}):
        return "The user did not allow this, so it was not done."
    if bytes_of(path) != before:  # you approved a diff of the file as it was then
        raise ValueError(f"{path} changed while the user was deciding, so it was not edited.")
    save(file, after)
    last_read[file] = after
    return f"Edited {path}."


def copy_of_sample() -> Path:
    copy = lesson.folder / SAMPLE.name
    copy.mkdir(exist_ok=True)
    for file in SAMPLE.glob("*.*"):
        if not (copy / file.name).exists():  # your edits last until a reset
            shutil.copyfile(file, copy / file.name)
    return copy


with start(__file__, stores=True, flags={"--project DIR": "a project of your own"}) as lesson:
    AgnoInstrumentor().instrument()

    project = Path(lesson.options.get("--project") or copy_of_sample()).expanduser().resolve()
    if not project.is_dir():
        show_step("No project", f"{project} is not a folder. Give --project a folder.")
        sys.exit(2)
    show_step("Project", str(project))

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        instructions=f"{INSTRUCTIONS}\n\nIts files:\n{list_files()}",  # this saves a call
        resolve_in_context=False,  # or Agno would take a file's name for a template
        tools=[list_files, search, read_file, replace],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    lesson.chat(agent, max_tool_rounds=10, read_ahead=True)
