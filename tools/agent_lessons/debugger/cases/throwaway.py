"""Runs a file for `test` or `compare`, where it finds no history and changes nothing that lasts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
import shutil
import sqlite3
from tempfile import TemporaryDirectory

from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.debugger.watch import script
from agent_lessons.kit.errors import UsageError
from agent_lessons.settings import Settings
from agent_lessons.terminal.json_lines import Orders
from pathspec import GitIgnoreSpec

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

Ignored = Sequence[tuple[Path, GitIgnoreSpec]]  # each .gitignore so far, and its folder


@contextmanager
def thrown_away(
    file: Path,
    settings: Settings,
    environment: Mapping[str, str],
    label: str,
    approve: bool = False,
) -> Iterator[DrivenLesson]:
    """A lesson gets an empty database and folder. Any other script runs in a copy of its project.

    The names of its sessions start with `label`.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, under = Path(name).resolve(), []
        if not script.is_a_lesson(file.read_bytes()):
            root = _project_of(file)
            copy = folder / "project" / root.name
            _copy(root, copy, file, {settings.home.resolve(), settings.cache.resolve(), folder})
            under = [str(_WATCH), str(root), str(copy)]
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
            return file.parent if _is_ignored(file.parent, _rules(folder)) else folder
    return file.parent


def _copy(root: Path, copy: Path, file: Path, skipped: set[Path]) -> None:
    files, size = [file], 0
    for path in _files(root, [], skipped):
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


def _files(folder: Path, ignored: Ignored, skipped: set[Path]) -> Iterator[Path]:
    """The files and folders of a fresh clone, and .env."""
    ignored = [*ignored, *_rules(folder)]
    skipped = {*skipped, folder.resolve()}  # a link may lead back to here
    for path in folder.iterdir():
        if path.name in _NEVER_COPIED or (_is_ignored(path, ignored) and path.name != ".env"):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in skipped and not (path / "pyvenv.cfg").exists():
            yield path
            yield from _files(path, ignored, skipped)


def _rules(folder: Path) -> Ignored:
    if not (file := folder / ".gitignore").is_file():
        return []
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    try:
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise UsageError(f"{file} cannot be read ({error}). Correct that line.") from None


def _is_ignored(path: Path, ignored: Ignored) -> bool:
    ending = "/" if path.is_dir() else ""
    for folder, rules in reversed(ignored):  # the nearest that names it decides
        listed = rules.check_file(path.relative_to(folder).as_posix() + ending).include
        if listed is not None:
            return listed and path != folder
    return False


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
