"""Opens the course's database: checked, migrated under a lock, and loud when it fails."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
import json
from pathlib import Path
import sqlite3
from typing import TYPE_CHECKING, Any

from agent_lessons.agno_support.logs import silence_agno
from agent_lessons.errors import LessonError
from agent_lessons.settings import Settings, make_folder
from agent_lessons.storage.migration import migrate
from agent_lessons.text import one_line, storable
from agent_lessons.turns.attempt import current_attempt
from agno.db.utils import CustomJSONEncoder
from sqlalchemy import Engine, create_engine, event, make_url
from sqlalchemy.exc import SQLAlchemyError

if TYPE_CHECKING:
    from agno.db.postgres import PostgresDb
    from agno.db.sqlite import SqliteDb

    Database = SqliteDb | PostgresDb

POSTGRES_SCHEMA = "agent_lessons"
TABLES: dict[str, Any] = {
    "session_table": "lessons_sessions",
    "runs_table": "lessons_runs",
    "memory_table": "lessons_memories",
    "versions_table": "lessons_versions",
}
_WAIT_SECONDS = 10


def sqlite_file(settings: Settings) -> Path | None:
    if settings.shares_database:
        return None
    return Path(settings.database_url.removeprefix("sqlite:///")).expanduser().absolute()


def place(settings: Settings) -> str:
    """Where the database is, with no login in it."""
    if file := sqlite_file(settings):
        return str(file)
    url = make_url(settings.database_url)
    return f"PostgreSQL at {url.host or 'localhost'}:{url.port or 5432}/{url.database or ''}"


def open_database(settings: Settings) -> "Database":
    silence_agno()
    with named_errors(settings):
        db = _sqlite(file) if (file := sqlite_file(settings)) else _postgres(settings.database_url)

        @event.listens_for(db.db_engine, "handle_error")
        def fail_the_turn(context: Any) -> None:
            """Agno logs a database error, and then answers as if there were no history."""
            if not context.is_pre_ping:
                problem = _explain(settings, context.original_exception)
                current_attempt().fail(LessonError(f"This turn was not saved. {problem}"))

        migrate(db, file)
    return db


@contextmanager
def named_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error) as error:
        raise LessonError(_explain(settings, getattr(error, "orig", None) or error)) from None


def _explain(settings: Settings, error: BaseException) -> str:
    words = one_line(str(error).strip().partition("\n")[0], 200)
    if "full" in words or "No space" in words or "disk I/O" in words:
        advice = "Free some disk space."
    elif "lock" in words:
        advice = "Close the other program that is using it."
    elif settings.shares_database:
        advice = "Check that the server is running, and LESSONS_DATABASE_URL."
    elif "readonly" in words or "unable to open" in words:
        advice = "Make it writable, or set LESSONS_HOME to another folder."
    else:
        advice = "The file is untouched. Restore a copy, or move it away to start afresh."
    return f"The database ({place(settings)}) cannot be used: {words}. {advice}"


class _Careful:
    """What the course adds to Agno's two database classes."""

    window: int | None = None

    def get_session(self, *args: Any, **kwargs: Any) -> Any:
        """Agno loads every turn of a session, even to send only the last few."""
        kwargs["runs_limit"] = kwargs.get("runs_limit") or self.window
        return super().get_session(*args, **kwargs)  # type: ignore[misc]

    def get_user_memories(self, *args: Any, **kwargs: Any) -> Any:
        """Oldest first: a correction then comes last, and the prompt's start stays the same."""
        order = {"sort_by": "created_at", "sort_order": "asc"}
        return super().get_user_memories(*args, **order | kwargs)  # type: ignore[misc]

    def upsert_session(self, *args: Any, **kwargs: Any) -> Any:
        return self._save(super().upsert_session, *args, **kwargs)  # type: ignore[misc]

    def upsert_run(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["run_index"] = None  # the database counts: this process may not hold every turn
        return self._save(super().upsert_run, *args, **kwargs)  # type: ignore[misc]

    @staticmethod
    def _save(save: Any, *args: Any, **kwargs: Any) -> Any:
        """A failed turn leaves nothing behind. An error here has already failed the turn."""
        if current_attempt().failure:
            return None
        with suppress(SQLAlchemyError):  # Agno would print a traceback
            return save(*args, **kwargs)


def _sqlite(file: Path) -> "SqliteDb":
    from agno.db.sqlite import SqliteDb
    from sqlalchemy import URL

    make_folder(file.parent)
    with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as connection:
        # Before Agno connects, because it starts by writing to the file.
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("the file is damaged")
    engine = _engine(URL.create("sqlite", database=str(file)), timeout=_WAIT_SECONDS)
    db: SqliteDb = type("SqliteDb", (_Careful, SqliteDb), {})(db_engine=engine, **TABLES)
    return db


def _postgres(url: str) -> "PostgresDb":
    from agno.db.postgres import PostgresDb

    engine = _engine(url, connect_timeout=_WAIT_SECONDS, tcp_user_timeout=3000 * _WAIT_SECONDS)

    @event.listens_for(engine, "connect")
    def do_not_wait_for_ever(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = '{_WAIT_SECONDS}s'")
        connection.commit()

    with engine.connect():  # Agno would take a dead server for an empty one
        pass
    careful = type("PostgresDb", (_Careful, PostgresDb), {})
    db: PostgresDb = careful(db_engine=engine, db_schema=POSTGRES_SCHEMA, **TABLES)
    return db


def _engine(url: Any, **connect_args: int) -> Engine:
    return create_engine(
        url,
        connect_args=connect_args,
        json_serializer=_to_json,
        pool_pre_ping=True,  # so that a restart of the server costs no turn
        pool_size=1,  # a whole class shares PostgreSQL's hundred connections
    )


def _to_json(value: object) -> str:
    return storable(json.dumps(value, cls=CustomJSONEncoder, ensure_ascii=False))
