"""`lessons new`: a small project of the learner's own."""

from importlib import metadata
import os
from pathlib import Path
import re
import shlex
import sys

from agent_lessons.catalog import ORIGINALS, original
from agent_lessons.kit.errors import UsageError
from agent_lessons.projects.copying import standing_alone
from agent_lessons.projects.init import listed_files
from agent_lessons.projects.lesson_project import files_of
from agent_lessons.settings import quoting
from agent_lessons.text import printable

_CHATS = {"support-desk": "chat.py"}  # each example, and its script that reads lines


def new(folder: Path, example: str | None = None, lesson: str | None = None) -> int:
    if example:
        files = _example(example)
    else:
        files = files_of(original("12" if lesson is None else lesson), _project_name(folder))
    places = {place for name in files for place in (folder / name).parents}
    if file := next((place for place in places if place.exists() and not place.is_dir()), None):
        raise UsageError(f"{file} is a file. Name a folder for the project.")
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder} already has {', '.join(taken)}, so nothing was written. Name a new folder."
        )
    _write(folder, files)
    lessons = "uv run lessons" if "UV_RUN_RECURSION_DEPTH" in os.environ else "lessons"
    chat = folder / (_CHATS[example] if example else "agent.py")
    commands = f"  {lessons} watch {_typed(chat)}"
    small_models = re.search(r"env .*--embeddings[^>]*", files["README.md"].decode())
    if small_models and not example:
        settings = f"{lessons} {small_models[0]}>> {_typed(folder / '.env')}"
        commands = f"  {settings}\n{commands}"
    print(
        printable(
            f"Wrote {len(files)} files to {folder}. They are yours, and do not need the course.\n\n"
            f"Run it now, on the course's model and Phoenix:\n{commands}\n\n"
            f"{folder / 'README.md'} says how to run it by itself, test it and change it."
        )
    )
    return 0


def _example(name: str) -> dict[str, bytes]:
    """What the manifest lists, and so no database or .env from a run in the course's folder."""
    source = ORIGINALS / "examples" / name
    paths = sorted(path for path in listed_files() if path.is_relative_to(source))
    if not paths:
        raise UsageError(f"{source} is missing. Get the course again, or use `lessons init`.")
    files = {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}
    code = {name: content.decode() for name, content in files.items() if name.endswith(".py")}
    return files | {name: text.encode() for name, text in standing_alone(code, {}).items()}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """All of the files or none, so that a second try is not refused."""
    written = []
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as copy:
                written.append(folder / name)
                copy.write(content)
    except BaseException:
        for path in written:
            path.unlink()
        raise


def _project_name(folder: Path) -> str:
    """One that pyproject.toml takes. A project cannot have the name of something that it needs."""
    name = re.sub("[^a-z0-9]+", "-", folder.resolve().name.lower())[:30].strip("-")
    is_a_package = name and any(metadata.distributions(name=name))
    return f"my-{name}" if is_a_package else name or "my-agent"


def _typed(path: Path) -> str:
    text = f".{os.sep}{path}" if str(path).startswith("-") else str(path)
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:\\-]+", text) else quoting.for_powershell(text)
