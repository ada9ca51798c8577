"""Brings a database up to this release's format, before the first turn."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
import sqlite3
import time
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.errors import LessonError
from agno.db.migrations.manager import MigrationManager
from filelock import FileLock
from packaging.version import Version
from sqlalchemy import text

if TYPE_CHECKING:
    from agent_lessons.storage.database import Database

# The course's own format: the table names, and what a session id is made of.
FORMAT = 1
_FORMAT_ROW = "lessons_format"
_POSTGRES_LOCK = 0x4C6573736F6E73  # any number, as long as every lesson uses the same


def migrate(db: "Database", file: Path | None) -> None:
    migrations = MigrationManager(db)
    latest = migrations.latest_schema_version
    tables = {"sessions": db.session_table_name, "memories": db.memory_table_name}
    with _alone(db, file):
        stored = _stored_versions(db)
        versions = [
            Version(stored.get(name, "2")) for name in tables.values() if db.table_exists(name)
        ]
        if int(stored.get(_FORMAT_ROW, FORMAT)) > FORMAT or any(v > latest for v in versions):
            raise LessonError(
                "The database was written by a newer release of the course, and is untouched. "
                "Update the course, or set LESSONS_HOME or LESSONS_DATABASE_URL to another place."
            )
        if any(version < latest for version in versions):
            if file:
                _back_up(file)
            for kind in tables:
                _run(migrations, kind)
        for kind in ("sessions", "runs", "memories"):
            db._get_table(table_type=kind, create_table_if_not_found=True)
        # Written at every start, which also shows a read-only or locked database before any turn.
        db.upsert_schema_version(_FORMAT_ROW, str(FORMAT))


def _stored_versions(db: "Database") -> dict[str, str]:
    table = db._get_table(table_type="versions", create_table_if_not_found=True)
    assert table is not None
    with db.db_engine.connect() as connection:
        return {row.table_name: row.version for row in connection.execute(table.select())}


def _run(migrations: MigrationManager, kind: str) -> None:
    import asyncio

    with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
        thread.submit(asyncio.run, migrations.up(table_type=kind)).result()


def _back_up(file: Path) -> None:
    copy = file.with_name(f"{file.name}.{time.strftime('%Y%m%d-%H%M%S')}.backup")
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
    console.note(f"The database is moving to a newer format. The old one is kept as {copy}.")


@contextmanager
def _alone(db: "Database", file: Path | None) -> Iterator[None]:
    """Two lessons that create the same tables at once can lose a turn."""
    if file:
        with FileLock(file.with_name(f"{file.name}.lock")):
            yield
        return
    with db.db_engine.begin() as connection:
        connection.execute(text("SET LOCAL lock_timeout = '5min'"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _POSTGRES_LOCK})
        yield
