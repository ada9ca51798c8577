"""Format 2 to 3: Agno's rows move to its default tables, and bookings to the ledger.

A run that format 2 saved in the midst of its tools stays as it is. Each of its calls has a result,
so Agno replays it.
"""

from collections import Counter
from collections.abc import Iterator
import re
import shutil
import time

from agent_lessons.record.session import id_parts
from agent_lessons.storage import migration
from agent_lessons.storage.connection import Connection

OLD_TABLES = {
    "session_table": "lessons_sessions",
    "runs_table": "lessons_runs",
    "memory_table": "lessons_memories",
    "versions_table": "lessons_versions",
}
_BOOKED = re.compile(r"Booked a ticket to (.+?)\.( It is noted in bookings\.txt\.)?")
_VERSIONS = """CREATE TABLE IF NOT EXISTS lessons_versions (
    table_name TEXT PRIMARY KEY, version TEXT NOT NULL, created_at TEXT, updated_at TEXT)"""
_LABEL = """INSERT INTO lessons_versions (table_name, version, created_at) VALUES (?, ?, ?)
    ON CONFLICT (table_name) DO UPDATE SET version = excluded.version"""


def move_in(connection: Connection) -> None:
    """In one transaction. The label is written at every start, which shows a read-only file."""
    if connection.has_table("lessons_sessions"):
        if connection.file:
            migration.back_up(connection.file)
            shutil.rmtree(f"{connection.file}-locks", ignore_errors=True)
        for kind in ("sessions", "runs", "memories"):
            _copy(connection, f"lessons_{kind}", f"agno_{kind}")
        for key, tickets in Counter(_bookings(connection)).items():
            sql = "INSERT INTO ticket_ledger VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            connection.execute(sql, [*key, tickets])
        for kind in ("runs", "memories", "sessions"):
            connection.execute(f"DROP TABLE lessons_{kind}")
        connection.execute("DELETE FROM lessons_versions")
    connection.execute(_VERSIONS)
    now = time.strftime("%Y-%m-%dT%H:%M:%S")
    connection.execute(_LABEL, [migration.FORMAT_ROW, str(migration.FORMAT), now])


def _copy(connection: Connection, old: str, new: str) -> None:
    def columns(table: str) -> set[str]:
        found = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
        return {f'"{column[0]}"' for column in found}

    shared = ", ".join(columns(old) & columns(new))
    rows = f"SELECT {shared} FROM {old} WHERE true ORDER BY created_at"
    connection.execute(f"INSERT INTO {new} ({shared}) {rows} ON CONFLICT DO NOTHING")


def _bookings(connection: Connection) -> Iterator[tuple[str, str, str]]:
    """The lesson, the user and the city of each ticket. The files in files/ named no user."""
    query = "SELECT session_id, user_id, run_data FROM lessons_runs WHERE user_id IS NOT NULL"
    for key, user, run in connection.execute(query).fetchall():
        for message in migration.parsed(run).get("messages") or []:
            is_result = message.get("role") == "tool" and not message.get("from_history")
            if is_result and (booked := _BOOKED.fullmatch(str(message.get("content")))):
                yield id_parts(key)[0], user, booked[1].title()
    query = "SELECT session_id, user_id, session_data FROM lessons_sessions"
    for key, user, data in connection.execute(query).fetchall():
        if key.startswith("20-plan-and-resume:"):
            todo = (migration.parsed(data).get("session_state") or {}).get("todo", {})
            yield from ((id_parts(key)[0], user, city) for city in todo if todo[city] == "done")
