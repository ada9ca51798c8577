"""Where the database is, and a plain connection to it: SQLAlchemy takes too long to import."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
import sqlite3
from typing import Any
from urllib.parse import urlsplit

from agent_lessons.kit.errors import LessonError
from agent_lessons.settings import Settings, make_folder
from agent_lessons.text import one_line

POSTGRES_SCHEMA = "agent_lessons"
WAIT_SECONDS = 10


def sqlite_file(settings: Settings) -> Path | None:
    if settings.shares_database:
        return None
    return Path(settings.database_url.removeprefix("sqlite:///")).expanduser().absolute()


def place(settings: Settings) -> str:
    """Where the database is, with no login in it."""
    if file := sqlite_file(settings):
        return str(file)
    url = urlsplit("//" + settings.database_url.partition("://")[2].rpartition("@")[2])
    return f"PostgreSQL at {url.hostname or 'localhost'}:{url.port or 5432}{url.path}"


@dataclass(frozen=True)
class Connection:
    raw: Any
    file: Path | None  # None for PostgreSQL

    def execute(self, sql: str, values: Sequence[object] = ()) -> Any:
        return self.raw.execute(sql if self.file else sql.replace("?", "%s"), values)

    def has_table(self, name: str) -> bool:
        tables = f"pg_tables WHERE schemaname='{POSTGRES_SCHEMA}' AND tablename"
        query = f"SELECT 1 FROM {'sqlite_master WHERE name' if self.file else tables}=?"
        return bool(self.execute(query, [name]).fetchone())


@contextmanager
def connect(settings: Settings, wait_seconds: int = WAIT_SECONDS) -> Iterator[Connection]:
    """One transaction, which is committed if the block ends well."""
    with named_errors(settings):
        raw: Any
        if file := sqlite_file(settings):
            make_folder(file.parent)
            raw = sqlite3.connect(file, timeout=wait_seconds)
        else:
            import psycopg

            url = settings.database_url.replace("+psycopg", "", 1)
            raw = psycopg.connect(url, connect_timeout=wait_seconds, tcp_user_timeout=30_000)
        with closing(raw):
            if not file:
                raw.execute(
                    f"SET search_path={POSTGRES_SCHEMA}; SET lock_timeout='{wait_seconds}s'"
                )
            yield Connection(raw, file)
            raw.commit()


def compact(file: Path) -> None:
    """SQLite only marks a deleted row's space as free. Its text stays until this rewrites it."""
    try:
        with closing(sqlite3.connect(file, timeout=WAIT_SECONDS)) as database:
            database.execute("VACUUM")
            is_busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        problem = "another program is using it" if is_busy else ""
    except sqlite3.Error as error:
        problem = str(error)
    if problem:
        raise LessonError(
            f"{file.name} could not be made smaller ({problem}). "
            "Close any lesson, run `lessons down`, and reset again."
        )


@contextmanager
def named_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        drivers = ("sqlite3", "psycopg", "sqlalchemy")
        if not type(error).__module__.startswith(drivers) and not isinstance(error, OSError):
            raise
        raise LessonError(explain(settings, getattr(error, "orig", None) or error)) from None


def explain(settings: Settings, error: BaseException) -> str:
    words = one_line(str(error).strip().partition("\n")[0], 200)
    code = str(getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None))
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")):
        advice = "Free some disk space."
    elif code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03")):
        advice = "Close the other program that is using it."
    elif settings.shares_database:
        advice = "Check that the server is running, and LESSONS_DATABASE_URL."
    elif code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")) or isinstance(error, OSError):
        advice = "Make it writable, or set LESSONS_HOME to another folder."
    else:
        advice = "The file is untouched. Restore a copy, or move it away to start afresh."
    return f"The database ({place(settings)}) cannot be used: {words}. {advice}"
