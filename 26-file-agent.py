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

import difflib
from pathlib import Path
import re
import shutil
import sys
from tempfile import TemporaryDirectory

from agent_lessons import DATA, model_settings, show_step, start
from agent_lessons.kit.agents import REFUSAL, report_errors
from agent_lessons.kit.file_tools import FileTools
from agent_lessons.kit.files import read_text
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

INSTRUCTIONS = """You are a coding assistant, and the user asks about the project below. Search or \
read its files before you answer, and never guess. Edit only when the user asks for a change. To \
edit, first search for the line, and then replace it. Keep replies short."""


def replace(path: str, old: str, new: str) -> str:
    """Edit a file: replace the exact text old, which must be in it once, with new."""
    file = project.folder.find(path).path
    before = read_text(file)
    if project.last_read.get(file, before) != before:
        raise ValueError(f"{path} has changed since you read it, so it was not edited.")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old or before.count(old) != 1:
        text = project.read_file(path)  # a model that guessed the old text can now copy it
        raise ValueError(f"The old text must be in the file exactly once. The file has:\n{text}")
    if old == new:
        raise ValueError("That edit would change nothing.")
    print(diff(path, before, old, new), file=lesson.output)
    if not lesson.approve("replace", {"path": path, "old": old, "new": new}):
        return REFUSAL
    if read_text(file) != before:  # you approved a diff of the file as it was then
        raise ValueError(f"{path} changed while the user was deciding, so it was not edited.")
    save(file, edited(file.read_bytes(), old, new))
    project.last_read[file] = read_text(file)
    return f"Edited {path}."


def diff(path: str, text: str, old: str, new: str) -> str:
    """Only the lines near the edit are compared, since difflib is slow on a long file."""
    above, _, below = text.partition(old)
    near_above, near_below = "\n".join(above.split("\n")[-3:]), "\n".join(below.split("\n")[:3])
    before, after = (f"{near_above}{middle}{near_below}".split("\n") for middle in (old, new))
    lines = list(difflib.unified_diff(before, after, n=len(before)))[3:]  # less its own heading
    number = above.count("\n") + 1
    return "\n".join([f"{path}, at line {number}:", *lines])


def edited(data: bytes, old: str, new: str) -> bytes:
    """It works on bytes, so the rest of the file keeps its line ends, of whatever kinds."""
    any_line_end = rb"(?>\r\n|\r|\n)"  # (?> keeps \r\n from counting as two
    pattern = any_line_end.join(re.escape(line) for line in old.encode().split(b"\n"))
    line_end = "\r\n" if data.count(b"\r\n") > data.count(b"\n") / 2 else "\n"
    above, below = re.split(pattern, data, maxsplit=1)
    return above + new.replace("\n", line_end).encode() + below


def save(file: Path, data: bytes) -> None:
    """All or nothing, so that a full disk cannot leave half a file."""
    with TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(shutil.copy(file, folder))  # a copy has the file's permissions
        draft.write_bytes(data)
        draft.replace(file)


def copy_of_sample() -> Path:
    copy = lesson.folder / "ticket-shop"
    copy.mkdir(exist_ok=True)
    for file in (DATA / "ticket-shop").glob("*.*"):
        if not (copy / file.name).exists():  # your edits last until a reset
            shutil.copyfile(file, copy / file.name)
    return copy


with start(__file__, stores=True, flags={"--project DIR": "a project of your own"}) as lesson:
    AgnoInstrumentor().instrument()

    project = FileTools(lesson.options.get("--project") or copy_of_sample())
    show_step("Project", str(project.folder.path))

    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        instructions=f"{INSTRUCTIONS}\n\nIts files:\n{project.list_files()}",  # this saves a call
        resolve_in_context=False,  # or Agno would take a file's name for a template
        tools=[project.list_files, project.search, project.read_file, replace],
        tool_hooks=[report_errors],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,
    )
    lesson.chat(agent, max_tool_rounds=10, read_ahead=True)
