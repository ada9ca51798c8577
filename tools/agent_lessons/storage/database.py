"""Opens the course's database as Agno's own SqliteDb or PostgresDb, checked and up to date."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from agent_lessons.kit.errors import LessonError
from agent_lessons.kit.ledger import CREATE
from agent_lessons.settings import Settings
from agent_lessons.storage import format_3, migration
from agent_lessons.storage.connection import (
    POSTGRES_SCHEMA,
    WAIT_SECONDS,
    Connection,
    connect,
    sqlite_file,
)
from agno.db.migrations.manager import MigrationManager
from agno.db.sqlite import SqliteDb
from agno.db.utils import json_serializer
from packaging.version import Version
from sqlalchemy import URL, Engine, create_engine, event


def open_database(settings: Settings) -> Any:
    with connect(settings) as connection:
        migration.check_whole(connection)  # before Agno connects: it starts by writing
        with migration.alone(connection):
            migration.versions(connection)
            if connection.has_table("lessons_sessions"):
                old = _database(settings, **format_3.OLD_TABLES)
                _bring_up_to_date(old, connection)
                old.db_engine.dispose()
        migration.add_the_log(connection)
        connection.raw.commit()
        with migration.alone(connection):
            _bring_up_to_date(db := _database(settings), connection)
            connection.execute(CREATE.format(table="ticket_ledger"))
            format_3.move_in(connection)
    return db


def _database(settings: Settings, **tables: Any) -> Any:
    if file := sqlite_file(settings):
        url = URL.create("sqlite", database=str(file))
        return SqliteDb(db_engine=_engine(url, timeout=WAIT_SECONDS), **tables)
    from agno.db.postgres import PostgresDb

    waits = {"connect_timeout": WAIT_SECONDS, "tcp_user_timeout": 3000 * WAIT_SECONDS}
    engine = _engine(settings.database_url, **waits)

    @event.listens_for(engine, "connect")
    def do_not_wait_for_ever(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        connection.commit()

    return PostgresDb(db_engine=engine, db_schema=POSTGRES_SCHEMA, **tables)


def _engine(url: Any, **connect_args: int) -> Engine:
    return create_engine(
        url,
        connect_args=connect_args,
        json_serializer=json_serializer,
        pool_pre_ping=True,  # so that a restart of the server costs no turn
        pool_size=1,  # a whole class shares PostgreSQL's hundred connections
    )


def _bring_up_to_date(db: Any, connection: Connection) -> None:
    """Run Agno's own migrations, and make the tables, which two first turns would race to do."""
    migrations = MigrationManager(db)
    tables = {"sessions": db.session_table_name, "memories": db.memory_table_name}
    stored = migration.versions(connection, db.versions_table_name)
    found = [Version(stored.get(t, "2")) for t in tables.values() if connection.has_table(t)]
    if any(version > migrations.latest_schema_version for version in found):
        raise migration.newer_release()
    if any(version < migrations.latest_schema_version for version in found):
        if connection.file:
            migration.back_up(connection.file)
        with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
            for kind in tables:
                thread.submit(asyncio.run, migrations.up(table_type=kind)).result()
    for kind in ("versions", "sessions", "runs", "memories"):
        db._get_table(table_type=kind, create_table_if_not_found=True)


def file_check(settings: Settings) -> Callable[[], None]:
    """SQLite goes on writing to a file that was deleted, and those turns would be lost."""
    file = sqlite_file(settings)
    inode = file and file.stat().st_ino

    def check() -> None:
        if file and not (file.exists() and file.stat().st_ino == inode):
            raise LessonError(f"{file} is gone, so nothing can be saved. Start the lesson again.")

    return check


def close(db: Any, settings: Settings) -> None:
    """Move the last turns out of SQLite's -wal file, so that a copy is whole."""
    db.db_engine.dispose()
    if (file := sqlite_file(settings)) and file.exists():
        with suppress(LessonError), connect(settings, wait_seconds=1) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
