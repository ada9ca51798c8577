"""Opens the course's database for Agno: checked, migrated under a lock, and loud when it fails."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
import json
from typing import TYPE_CHECKING, Any

from agent_lessons import console
from agent_lessons.agno_support.db import Careful
from agent_lessons.agno_support.logs import take_over_logs
from agent_lessons.errors import LessonError
from agent_lessons.settings import Settings
from agent_lessons.storage import agno_tables, migration
from agent_lessons.storage.connection import (
    POSTGRES_SCHEMA,
    WAIT_SECONDS,
    connect,
    explain,
    named_errors,
)
from agent_lessons.text import redacted, storable
from agent_lessons.turns.open_turn import current_turn
from agno.db.utils import CustomJSONEncoder
from sqlalchemy import URL, Engine, create_engine, event

if TYPE_CHECKING:
    from agno.db.postgres import PostgresDb
    from agno.db.sqlite import SqliteDb

    Database = SqliteDb | PostgresDb

TABLES: dict[str, Any] = {
    "session_table": "lessons_sessions",
    "runs_table": "lessons_runs",
    "memory_table": "lessons_memories",
    "versions_table": "lessons_versions",
}


def open_database(
    settings: Settings, lesson: str = "", report: Callable[[str], None] = console.complain
) -> "Database":
    take_over_logs(console.note)
    with connect(settings) as connection:
        migration.check_whole(connection)  # before Agno connects: it starts by writing
        db = _sqlite(str(connection.file)) if connection.file else _postgres(settings.database_url)
        vars(db).update(lesson=lesson, report=report, named_errors=partial(named_errors, settings))

        @event.listens_for(db.db_engine, "handle_error")
        def fail_the_turn(context: Any) -> None:
            """Agno logs a database error, and then answers as if there were no history."""
            if not context.is_pre_ping:
                problem = explain(settings, context.original_exception)
                current_turn().fail(LessonError(f"This turn was not saved. {problem}"))

        agno_tables.prepare(db, connection)
    # If the log cannot be made, the first turn's note says so.
    with suppress(LessonError), connect(settings) as connection:
        migration.add_the_log(connection)
    return db


def _sqlite(file: str) -> "SqliteDb":
    from agno.db.sqlite import SqliteDb

    engine = _engine(URL.create("sqlite", database=file), timeout=WAIT_SECONDS)
    db: SqliteDb = type("SqliteDb", (Careful, SqliteDb), {})(db_engine=engine, **TABLES)
    return db


def _postgres(url: str) -> "PostgresDb":
    from agno.db.postgres import PostgresDb

    engine = _engine(url, connect_timeout=WAIT_SECONDS, tcp_user_timeout=3000 * WAIT_SECONDS)

    @event.listens_for(engine, "connect")
    def do_not_wait_for_ever(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    careful = type("PostgresDb", (Careful, PostgresDb), {})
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
    return redacted(storable(json.dumps(value, cls=CustomJSONEncoder, ensure_ascii=False)))
