"""Opens the course's database for Agno: checked, migrated under a lock, and loud when it fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from agent_lessons import console
from agent_lessons.agno_support import tables as agno_tables
from agent_lessons.agno_support.db import Careful
from agent_lessons.agno_support.logs import take_over_logs
from agent_lessons.errors import LessonError
from agent_lessons.record.open_turn import current_turn, in_progress
from agent_lessons.settings import Settings, load_settings, make_folder
from agent_lessons.storage import migration
from agent_lessons.storage.connection import (
    POSTGRES_SCHEMA,
    WAIT_SECONDS,
    connect,
    explain,
    named_errors,
)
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


@dataclass(frozen=True)
class _Owner:
    settings: Settings
    lesson: str = ""
    report: Callable[[str], None] = console.complain


_owners: list[_Owner] = []  # the last one is the running lesson


class _Loud(Careful):
    """Agno logs a database error, and then answers as if there were no history."""

    def _belong_to(self, owner: _Owner) -> None:
        errors = partial(named_errors, owner.settings)
        vars(self).update(lesson=owner.lesson, report=owner.report, named_errors=errors)

        @event.listens_for(self.db_engine, "handle_error")
        def fail_the_turn(context: Any) -> None:
            if not context.is_pre_ping:
                problem = explain(owner.settings, context.original_exception)
                current_turn().fail(LessonError(f"This turn was not saved. {problem}"))

    def _write(self, write: Callable[[], Any]) -> Any:
        try:
            return super()._write(write)
        except Exception as error:  # not the database's: a value that cannot be stored, say
            if not (turn := in_progress.get()):
                raise
            turn.fail(error)
            return None


class SqliteDb(_Loud, AgnoSqliteDb):
    """Use it as you would `agno.db.sqlite.SqliteDb`. It saves a turn whole, or not at all."""

    def __init__(self, db_file: str | Path, **options: Any) -> None:
        file = Path(db_file).expanduser().absolute()
        make_folder(file.parent, "db_file")
        engine = _engine(URL.create("sqlite", database=str(file)), timeout=WAIT_SECONDS)
        super().__init__(db_engine=engine, **TABLES | options)
        owner = _owners[-1] if _owners else _Owner(load_settings())
        settings = replace(owner.settings, database_url=f"sqlite:///{file}")
        self._belong_to(replace(owner, settings=settings))


def open_database(
    settings: Settings, lesson: str = "", report: Callable[[str], None] = console.complain
) -> "Database":
    take_over_logs(console.note)
    _owners[:] = [_Owner(settings, lesson, report)]
    with connect(settings) as connection:
        migration.check_whole(connection)  # before Agno connects: it starts by writing
        db = SqliteDb(connection.file) if connection.file else _postgres(_owners[-1])
        agno_tables.prepare(db, connection)
    # If the log cannot be made, the first turn's note says so.
    with suppress(LessonError), connect(settings) as connection:
        migration.add_the_log(connection)
    return db


def _postgres(owner: _Owner) -> "PostgresDb":
    from agno.db.postgres import PostgresDb

    url = owner.settings.database_url
    engine = _engine(url, connect_timeout=WAIT_SECONDS, tcp_user_timeout=3000 * WAIT_SECONDS)

    @event.listens_for(engine, "connect")
    def do_not_wait_for_ever(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    careful = type("PostgresDb", (_Loud, PostgresDb), {})
    db = careful(db_engine=engine, db_schema=POSTGRES_SCHEMA, **TABLES)
    db._belong_to(owner)
    return cast("PostgresDb", db)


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
