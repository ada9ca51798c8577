"""Reads what Agno has stored for one user: sessions to resume, and memories."""

from typing import Any

from agent_lessons.record.session import id_parts, session_id
from agent_lessons.settings import Settings
from agent_lessons.storage.connection import connect


def session_names(settings: Settings, lesson: str, user: str) -> list[str]:
    """Those that have a turn. The one that was used last is first."""
    query = "SELECT session_id FROM agno_runs WHERE user_id = ? ORDER BY created_at, run_index"
    with connect(settings) as connection:
        ids = [key for (key,) in connection.execute(query, [user])]
    prefix = session_id(lesson, user, "")
    return [id_parts(key)[-1] for key in dict.fromkeys(reversed(ids)) if key.startswith(prefix)]


def is_in_history(settings: Settings, run_id: str) -> bool:
    """Agno replays a run that completed, and one that it saved on the way, at a checkpoint."""
    query = "SELECT 1 FROM agno_runs WHERE run_id = ? AND status IN ('COMPLETED', 'RUNNING')"
    with connect(settings, wait_seconds=1) as connection:
        return bool(connection.execute(query, [run_id]).fetchone())


def memories_of(db: Any, user: str) -> list[Any]:
    """Oldest first."""
    return list(db.get_user_memories(user_id=user, sort_by="created_at", sort_order="asc"))
