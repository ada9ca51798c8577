"""Runs a file for `test` or `compare`, where it finds no history and changes nothing that lasts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
import shutil
import sqlite3
from tempfile import TemporaryDirectory

from agent_lessons import catalog
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.debugger.watch import script
from agent_lessons.kit.errors import UsageError
from agent_lessons.kit.files import IGNORED, Folder
from agent_lessons.settings import Settings
from agent_lessons.terminal.json_lines import Orders

MOST_FILES = 5_000
MOST_BYTES = 500_000_000
_WATCH = Path(script.__file__).with_name("driven.py")
_MARKS_A_PROJECT = ("pyproject.toml", "requirements.txt", ".git")
_NEVER_COPIED = (".git", "__pycache__", "node_modules", ".mypy_cache", ".ruff_cache")
# Agno's tables of what was said can have any name, so each is known by two of its columns.
_HISTORY = (
    {"session_id", "session_type"},
    {"run_id", "run_data"},
    {"memory_id", "memory"},
    {"compaction_id", "summary"},
    {"learning_id", "learning_type"},
)


@contextmanager
def thrown_away(
    file: Path,
    settings: Settings,
    environment: Mapping[str, str],
    label: str,
    allow: Sequence[str],
    approve: bool = False,
) -> Iterator[DrivenLesson]:
    """It runs in a copy of its project, and `start` gives it an empty database and folder.

    The names of its sessions start with `label`. It may reach the hosts in `allow`.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, root = Path(name).resolve(), _project_of(file)
        copy = folder / "project" / root.name
        ours = {settings.home.resolve(), settings.cache.resolve(), folder}
        stands_alone = file in (lesson.path for lesson in catalog.originals())
        _copy(root, copy, file, () if stands_alone else _files(Folder(root), root, ours))
        under = [str(_WATCH), str(root), str(copy), ",".join(allow)]
        database = {"LESSONS_DATABASE_URL": f"sqlite:///{folder / 'lessons.db'}"}
        orders = Orders(approve, f"{label}-", str(folder))
        with DrivenLesson(file, {**environment, **database}, orders=orders, under=under) as driven:
            driven.time_to_answer = max(driven.time_to_answer, 2 * (settings.timeout or 0))
            yield driven


def _project_of(file: Path) -> Path:
    for folder in file.parents:
        if Path.home().is_relative_to(folder):
            break
        if any((folder / name).exists() for name in _MARKS_A_PROJECT):
            ignored = (e.path for e in Folder(folder).entries(folder) if e.refusal == IGNORED)
            return file.parent if any(map(file.parent.is_relative_to, ignored)) else folder
    return file.parent


def _copy(root: Path, copy: Path, file: Path, others: Iterable[Path]) -> None:
    files, size = [file], 0
    for path in others:
        files.append(path)
        size += path.stat().st_size
        if len(files) > MOST_FILES or size > MOST_BYTES:
            raise UsageError(
                f"{file.name} runs in a copy of {root}, which has over {MOST_FILES:,} files or "
                f"{MOST_BYTES // 10**6} MB. List what it does not need in .gitignore, or give it a "
                "folder of its own."
            )
    copies = {path: copy / path.relative_to(root) for path in files}
    for path, target in copies.items():
        if path.is_dir():
            target.mkdir(parents=True, exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)  # what a link leads to, or a write would go through it
    for target in copies.values():
        if target.is_file():
            _forget_history(target)


def _files(project: Folder, folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """The files and folders of a fresh clone, and .env."""
    skipped = {*skipped, folder.resolve()}  # a link may lead back to here
    for entry in project.entries(folder):
        path = entry.path
        if path.name in _NEVER_COPIED or (entry.refusal == IGNORED and path.name != ".env"):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in skipped and not (path / "pyvenv.cfg").exists():
            yield path
            yield from _files(project, path, skipped)


def _forget_history(copy: Path) -> None:
    """A database may hold a shop's orders, which a case needs, beside yesterday's chat."""
    with copy.open("rb") as data:
        if data.read(16) != b"SQLite format 3\0":
            return
    copy.chmod(0o600)
    tables = (
        "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'"
    )
    try:
        with closing(sqlite3.connect(copy)) as database, database:
            for (table,) in database.execute(tables).fetchall():
                rows = database.execute("SELECT name FROM pragma_table_info(?)", [table])
                columns = {name for (name,) in rows}
                if any(telling <= columns for telling in _HISTORY):
                    quoted = table.replace('"', '""')
                    database.execute(f'DELETE FROM "{quoted}"')
    except sqlite3.DatabaseError as error:
        raise UsageError(
            f"{copy.name} cannot be read ({error}). List it in .gitignore, or repair it."
        ) from None
