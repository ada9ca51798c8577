"""The course's own stored format, and the way up to it from each earlier one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
import json
from pathlib import Path
import re
import sqlite3
import time
from typing import Any

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.session import id_parts
from agent_lessons.storage.connection import POSTGRES_SCHEMA, Connection
from agent_lessons.text import storable
from filelock import FileLock

FORMAT = 3
FORMAT_ROW = "lessons_format"
_POSTGRES_LOCK = 0x4C6573736F6E73  # any number, as long as every lesson uses the same
_FIND_SCHEMA = "SELECT 1 FROM pg_namespace WHERE nspname=?"
_LOG_TABLES = """
CREATE TABLE lessons_turns (
    id TEXT PRIMARY KEY, began DOUBLE PRECISION NOT NULL, lesson TEXT NOT NULL,
    user_id TEXT NOT NULL, session TEXT NOT NULL, file TEXT NOT NULL,
    said TEXT NOT NULL, reply TEXT NOT NULL, error TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX lessons_turns_by_time ON lessons_turns (began);
CREATE INDEX lessons_turns_by_user ON lessons_turns (user_id, began);
CREATE INDEX lessons_turns_by_session ON lessons_turns (lesson, user_id, session, began);
CREATE TABLE lessons_texts (id TEXT PRIMARY KEY, owner TEXT NOT NULL, value TEXT NOT NULL);
CREATE TABLE lessons_lists (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, previous TEXT NOT NULL, text_id TEXT NOT NULL)
"""


def newer_release() -> LessonError:
    return LessonError(
        "The database was written by a newer release of the course, and is untouched. "
        "Update the course, or set LESSONS_HOME or LESSONS_DATABASE_URL to another place."
    )


def versions(connection: Connection, table: str = "lessons_versions") -> dict[str, str]:
    """Of Agno's tables, and of the course's format. Refuses a format that is too new."""
    if not connection.has_table(table):
        return {}
    found = dict(connection.execute(f"SELECT table_name, version FROM {table}").fetchall())
    if int(found.get(FORMAT_ROW, FORMAT)) > FORMAT:
        raise newer_release()
    return found


def add_the_log(connection: Connection) -> None:
    """Format 1 to 2, in one transaction. Agno's tables stay as they are."""
    versions(connection)
    if connection.has_table("lessons_turns"):
        return
    with alone(connection):
        if connection.has_table("lessons_turns"):
            return
        is_format_1 = versions(connection).get(FORMAT_ROW) == "1"
        if connection.file:
            if is_format_1:
                check_whole(connection)
                back_up(connection.file)
            connection.execute("PRAGMA journal_mode=WAL")  # as Agno sets it
            connection.execute("BEGIN IMMEDIATE")
        elif not connection.execute(_FIND_SCHEMA, [POSTGRES_SCHEMA]).fetchone():
            connection.execute(f"CREATE SCHEMA {POSTGRES_SCHEMA}")
        for statement in _LOG_TABLES.split(";"):
            connection.execute(statement)
        if is_format_1:
            _log_earlier_turns(connection)
            relabel = "UPDATE lessons_versions SET version=? WHERE table_name=?"
            connection.execute(relabel, ["2", FORMAT_ROW])


def _log_earlier_turns(connection: Connection) -> None:
    """Format 1 kept each line and its reply, and not the requests. So these have no calls."""
    if not connection.has_table("lessons_runs"):
        return
    query = """SELECT run_id, session_id, user_id, created_at, run_data FROM lessons_runs
        WHERE parent_run_id IS NULL AND status = 'COMPLETED' ORDER BY created_at, run_index"""
    last = 0.0
    for run_id, session, user, created, run in connection.execute(query).fetchall():
        run = parsed(run)
        said = run.get("input")
        said = said.get("input_content") if isinstance(said, dict) else said
        parts = id_parts(session)
        owner = parts if len(parts) == 3 else ["unknown", user or "unknown", session]
        last = max(created, last + 0.001)  # they were timed only to the second
        texts = [storable(str(text or "")) for text in (said, run.get("content"))]
        connection.execute(
            "INSERT INTO lessons_turns VALUES (?,?,?,?,?,'',?,?,'','{}') ON CONFLICT DO NOTHING",
            [run_id.replace("-", ""), last, *owner, *texts],
        )


def parsed(column: Any) -> Any:
    """One of Agno's JSON columns, which SQLite gives as text, and sometimes as text twice over."""
    while isinstance(column, str):
        column = json.loads(column)
    return column or {}


def check_whole(connection: Connection) -> None:
    if connection.file and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("the file is damaged")


@cache  # one copy, from before the first of this process's migrations
def back_up(file: Path) -> None:
    copy = file.with_name(f"{file.name}.{time.strftime('%Y%m%d-%H%M%S')}.backup")
    draft = file.with_name(f"{file.name}.unfinished")  # only a whole copy is called a backup
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(draft)) as target:
        source.backup(target)
    draft.replace(copy)
    console.note(f"The database is moving to a newer format. The old one is kept as {copy}.")


def copies_of(file: Path) -> list[Path]:
    """What migrations have left beside the database, killed ones included."""
    copy = re.compile(
        re.escape(file.name) + r"\.(\d{8}-\d{6}\.backup|unfinished)(-journal|-wal|-shm)?"
    )
    return sorted(path for path in file.parent.glob("*") if copy.fullmatch(path.name))


@contextmanager
def alone(connection: Connection) -> Iterator[None]:
    """Two lessons that create the same tables at once can lose a turn. Commits at its end."""
    if file := connection.file:
        with FileLock(file.with_name(f"{file.name}.lock")):
            yield
            connection.raw.commit()
        return
    connection.execute("SET LOCAL lock_timeout = '5min'")
    connection.execute("SELECT pg_advisory_xact_lock(?)", [_POSTGRES_LOCK])
    yield
    connection.raw.commit()
