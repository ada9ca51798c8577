"""Creates Agno's tables, or brings them up to this release of Agno, before the first turn."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agent_lessons.agno_support.db import table
from agent_lessons.storage import migration
from agent_lessons.storage.connection import Connection
from agno.db.migrations.manager import MigrationManager
from packaging.version import Version


def prepare(db: Any, connection: Connection) -> None:
    migrations = MigrationManager(db)
    latest = migrations.latest_schema_version
    tables = {"sessions": db.session_table_name, "memories": db.memory_table_name}
    with migration.alone(connection):
        stored = migration.versions(connection)
        found = [Version(stored.get(t, "2")) for t in tables.values() if connection.has_table(t)]
        if any(version > latest for version in found):
            raise migration.newer_release()
        if any(version < latest for version in found):
            if connection.file:
                migration.back_up(connection.file)
            with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop already
                for kind in tables:
                    thread.submit(asyncio.run, migrations.up(table_type=kind)).result()
        for kind in ("versions", "sessions", "runs", "memories"):
            table(db, kind)
        # Written at every start, which also shows a read-only or locked database before any turn.
        row = migration.FORMAT_ROW
        db.upsert_schema_version(row, stored.get(row, str(migration.FORMAT)))
