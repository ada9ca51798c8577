"""What Agno keeps for one user of one lesson: sessions to resume, and memories."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agent_lessons.agno_support import effects
from agent_lessons.agno_support.db import table
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.session import id_parts, session_id
from agent_lessons.settings import Settings
from agent_lessons.storage.connection import connect, named_errors, sqlite_file
from agent_lessons.storage.database import open_database
from agent_lessons.text import one_line
from agno.db.schemas import UserMemory
from agno.run import RunStatus
from sqlalchemy import select


class Store:
    def __init__(self, settings: Settings, lesson: str) -> None:
        self.db = open_database(settings, lesson)
        self._settings, self._lesson, self._file = settings, lesson, sqlite_file(settings)
        self._inode = self._file and self._file.stat().st_ino

    def session_names(self, user: str = "") -> list[str]:
        """Those that have a turn. The one that was used last is first."""
        user = user or self._settings.user
        with named_errors(self._settings), self.db.db_engine.connect() as connection:
            runs = table(self.db, "runs").c
            query = select(runs.session_id).where(runs.user_id == user)
            ids = connection.scalars(query.order_by(runs.created_at, runs.run_index)).all()
        prefix = session_id(self._lesson, user, "")
        return [id_parts(key)[-1] for key in dict.fromkeys(reversed(ids)) if key.startswith(prefix)]

    def unfinished(self) -> Iterator[str]:
        """What the tools had done, if the user's last turn here was killed in their midst."""
        for name in self.session_names()[:1]:
            db: Any = self.db
            key = session_id(self._lesson, self._settings.user, name)
            for run_id in db.run_ids(key, [RunStatus.running]):
                with db.lock(run_id) as is_abandoned:
                    run = db.get_run(run_id)
                calls = effects.calls_in(run.messages or [])
                ran = ", ".join(call for call, result in calls if not result.tool_call_error)
                if is_abandoned and ran:
                    yield f"Session {name} stopped in mid-turn. This did run: {one_line(ran, 300)}."
                if is_abandoned:
                    yield from effects.what_is_unsure(run)

    def memories(self) -> list[UserMemory]:
        with named_errors(self._settings):
            found: Any = self.db.get_user_memories(user_id=self._settings.user)
        return list(found)

    def forget(self, memories: Sequence[UserMemory]) -> None:
        rows, ids = table(self.db, "memories"), [memory.memory_id for memory in memories]
        with named_errors(self._settings), self.db.db_engine.begin() as connection:
            connection.execute(rows.delete().where(rows.c.memory_id.in_(ids)))

    def check_file(self) -> None:
        """SQLite goes on writing to a file that was deleted, and those turns would be lost."""
        if self._file and not self._is_same_file():
            raise LessonError(
                f"{self._file} is gone, so nothing can be saved. Start the lesson again."
            )

    def close(self) -> None:
        """Move the last turns out of SQLite's -wal file, so that a copy is whole."""
        self.db.db_engine.dispose()
        if self._is_same_file():
            with suppress(LessonError), connect(self._settings, wait_seconds=1) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _is_same_file(self) -> bool:
        return bool(self._file and self._file.exists() and self._file.stat().st_ino == self._inode)
