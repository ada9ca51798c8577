"""Opens the course's database for Agno: checked, migrated under a lock, and loud when it fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_lessons import console, running
from agent_lessons.agno_support import tables as agno_tables
from agent_lessons.agno_support.db import Careful
from agent_lessons.agno_support.logs import take_over_logs
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.open_turn import current_turn, fail_the_turn
from agent_lessons.settings import Settings, load_settings, make_folder
from agent_lessons.storage import migration
from agent_lessons.storage.connection import (
    POSTGRES_SCHEMA,
    WAIT_SECONDS,
    connect,
    explain,
    named_errors,
)
from agent_lessons.storage.locks import held
from agent_lessons.text import redacted, storable
from agno.db.sqlite import SqliteDb as AgnoSqliteDb
from agno.db.utils import CustomJSONEncoder
from sqlalchemy import URL, Engine, create_engine, event

if TYPE_CHECKING:
    from agno.db.postgres import PostgresDb

    Database = AgnoSqliteDb | PostgresDb

TABLES: dict[str, Any] = {
    "session_table": "lessons_sessions",
    "runs_table": "lessons_runs",
    "memory_table": "lessons_memories",
    "versions_table": "lessons_versions",
}


class _Loud(Careful):
    """Agno logs a database error, and then answers as if there were no history."""

    def _belong_to(self, settings: Settings, lesson: str) -> None:
        self.lesson, self.report = lesson, _complain
        self.named_errors, self.lock = partial(named_errors, settings), partial(held, settings)

        @event.listens_for(self.db_engine, "handle_error")
        def note_the_error(context: Any) -> None:
            if not context.is_pre_ping:
                problem = explain(settings, context.original_exception)
                fail_the_turn(LessonError(f"This turn was not saved. {problem}"))

    def _write(self, write: Callable[[], Any]) -> Any:
        try:
            return super()._write(write)
        except Exception as error:  # not the database's: a value that cannot be stored, say
            if not (turn := current_turn()):
                raise
            turn.fail(error)
            return None


class SqliteDb(_Loud, AgnoSqliteDb):
    """Use it as you would `agno.db.sqlite.SqliteDb`. A failed turn is undone, but no tool."""

    def __init__(
        self, db_file: str | Path, _of: tuple[Settings, str] | None = None, **options: Any
    ) -> None:
        file = Path(db_file).expanduser().absolute()
        make_folder(file.parent, "db_file")
        engine = _engine(URL.create("sqlite", database=str(file)), timeout=WAIT_SECONDS)
        super().__init__(db_engine=engine, **TABLES | options)
        lesson = running.lesson()
        settings, name = _of or (
            (lesson.settings, lesson.name) if lesson else (load_settings(), "")
        )
        self._belong_to(replace(settings, database_url=f"sqlite:///{file}"), name)


def open_database(settings: Settings, lesson: str = "") -> "Database":
    take_over_logs(console.note)
    with connect(settings) as connection:
        migration.check_whole(connection)  # before Agno connects: it starts by writing
        file = connection.file
        db: Database = (
            SqliteDb(file, _of=(settings, lesson)) if file else _postgres(settings, lesson)
        )
        agno_tables.prepare(db, connection)
    # If the log cannot be made, the first turn's note says so.
    with suppress(LessonError), connect(settings) as connection:
        migration.add_the_log(connection)
    return db


def _complain(problem: str) -> None:
    lesson = running.lesson()
    (lesson.complain if lesson else console.complain)(problem)


def _postgres(settings: Settings, lesson: str) -> Any:
    from agno.db.postgres import PostgresDb

    url = settings.database_url
    engine = _engine(url, connect_timeout=WAIT_SECONDS, tcp_user_timeout=3000 * WAIT_SECONDS)

    @event.listens_for(engine, "connect")
    def do_not_wait_for_ever(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    careful = type("PostgresDb", (_Loud, PostgresDb), {})
    db = careful(db_engine=engine, db_schema=POSTGRES_SCHEMA, **TABLES)
    db._belong_to(settings, lesson)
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
