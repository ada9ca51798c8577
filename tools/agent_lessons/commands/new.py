"""`lessons new`: a small project of the learner's own."""

from argparse import ArgumentParser
import os
from pathlib import Path
import re
import sys

from agent_lessons.commands import quoting
from agent_lessons.errors import UsageError
from agent_lessons.text import printable

TEMPLATE = Path(__file__).parents[1] / "content" / "project-template"
FILES = ("agent.py", "test_agent.py", "pyproject.toml", ".env.example", ".gitignore", "README.md")
_PLACEHOLDER = "my-agent"


def add_new(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write it")
    parser.set_defaults(carry_out=lambda asked: new(asked.folder))


def new(folder: Path) -> int:
    if file := next((p for p in (folder, *folder.parents) if p.exists() and not p.is_dir()), None):
        raise UsageError(f"{file} is a file. Name a folder for the project.")
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder} already has {', '.join(taken)}, so nothing was written. Name a new folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder)
    lessons = "uv run lessons" if "UV_RUN_RECURSION_DEPTH" in os.environ else "lessons"
    print(
        printable(
            f"Wrote {len(FILES)} files to {folder}. They are yours, and do not need the course.\n\n"
            "Chat with it now, on the course's model and Phoenix:\n"
            f"  {lessons} watch {_typed(folder / 'agent.py')}\n\n"
            f"{folder / 'README.md'} says how to run it by itself, test it and change it."
        )
    )
    return 0


def _write(folder: Path) -> None:
    """All of the files or none, so that a second try is not refused."""
    name, written = _project_name(folder), []
    try:
        for file in FILES:
            text = (TEMPLATE / file).read_text(encoding="utf-8").replace(_PLACEHOLDER, name)
            with (folder / file).open("x", encoding="utf-8", newline="\n") as copy:
                written.append(folder / file)
                copy.write(text)
    except BaseException:
        for path in written:
            path.unlink()
        raise


def _project_name(folder: Path) -> str:
    """One that pyproject.toml takes. A project cannot have the name of something that it needs."""
    name = re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower())[:30].strip("-")
    needed = ("agno", "openai", "pytest", "pydantic", "httpx", "rich", "sqlalchemy")
    return f"my-{name}" if name in needed else name or _PLACEHOLDER


def _typed(path: Path) -> str:
    text = f".{os.sep}{path}" if str(path).startswith("-") else str(path)
    if sys.platform != "win32":
        return quoting.for_sh(text)
    return text if re.fullmatch(r"[\w.:\\-]+", text) else quoting.for_powershell(text)
