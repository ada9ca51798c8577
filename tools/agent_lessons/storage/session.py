"""One user's session of one lesson, and what is stored about that user."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
import os
import shlex
import time
from typing import TYPE_CHECKING, Any

from agent_lessons.errors import LessonError
from agent_lessons.settings import Settings, checked_name
from agent_lessons.storage import database
from agent_lessons.turns.why import Saying
from agno.db.schemas import UserMemory
from sqlalchemy import Table, select

if TYPE_CHECKING:
    from agno.agent import Agent
    from agno.team import Team


def session_id(lesson: str, user: str, name: str) -> str:
    """Agno and Phoenix each have one space of session ids, for all users and all lessons."""
    return ":".join(part.replace("%", "%25").replace(":", "%3A") for part in (lesson, user, name))


def id_parts(identifier: str) -> list[str]:
    return [part.replace("%3A", ":").replace("%25", "%") for part in identifier.split(":")]


def table(db: "database.Database", kind: str) -> Table:
    found = db._get_table(table_type=kind, create_table_if_not_found=True)
    assert found is not None
    return found


@dataclass
class Session:
    settings: Settings
    db: "database.Database"
    lesson: str
    name: str
    resumed: bool = False
    _agent: "Agent | Team | None" = None

    @property
    def id(self) -> str:
        return session_id(self.lesson, self.settings.user, self.name)

    def description(self) -> str:
        if self.resumed:
            return f"Session: {self.name}, resumed for {self.settings.user}"
        flags = shlex.join(["--user", self.settings.user, "--session", self.name])
        return f"Session: new. Resume it later with --continue, or with\n  {flags}"

    def attach(self, agent: "Agent | Team") -> None:
        self._agent = agent
        reads_it_all = ("enable_session_summaries", "read_chat_history", "compaction")
        if not any(getattr(agent, name, None) for name in reads_it_all):
            runs = agent.num_history_runs or 0
            vars(self.db)["window"] = runs if 0 < runs < 1000 else None

    def start_anew(self) -> None:
        self.name, self.resumed = _new_name(), False
        if self._agent:
            self._agent.session_id = self.id

    def check_file(self) -> None:
        """SQLite goes on writing to a file that was deleted, and those turns would be lost."""
        file = database.sqlite_file(self.settings)
        if file and not file.exists():
            raise LessonError(f"{file} is gone, so nothing can be saved. Start the lesson again.")

    def memories(self) -> list[UserMemory]:
        with database.named_errors(self.settings):
            found: Any = self.db.get_user_memories(user_id=self.settings.user)
        return list(found)

    def forget(self, memories: Sequence[UserMemory]) -> None:
        ids = [memory.memory_id for memory in memories if memory.memory_id]
        with database.named_errors(self.settings):
            self.db.delete_user_memories(ids, user_id=self.settings.user)

    def sayings(self) -> Iterator[Saying]:
        """All that this user has said or been told in a stored turn, and every memory of them."""
        for run in self._runs("session_id", "run_data"):
            here = run.session_id == self.id
            parts = id_parts(run.session_id)
            where = "this session" if here else f"session {parts[-1]} of {parts[0]}"
            for message in reversed(run.run_data.get("messages") or []):
                if message["role"] != "system" and isinstance(message.get("content"), str):
                    who = "you" if message["role"] == "user" else message["role"]
                    place: Any = "this session" if here else "another session"
                    yield Saying(message["content"], f"{who}, in {where}", place)
        for number, memory in enumerate(self.memories(), 1):
            yield Saying(memory.memory, f"memory {number}", "a memory")

    def _runs(self, *columns: str) -> Sequence[Any]:
        with database.named_errors(self.settings), self.db.db_engine.connect() as connection:
            runs = table(self.db, "runs")
            query = select(*(runs.c[name] for name in columns)).where(
                runs.c.user_id == self.settings.user
            )
            return connection.execute(query.order_by(runs.c.created_at, runs.c.run_index)).all()


def open_session(settings: Settings, lesson: str, name: str | None, latest: bool) -> Session:
    name = None if name is None else checked_name("--session", name)
    session = Session(settings, database.open_database(settings), lesson, name or _new_name())
    if name or latest:
        prefix = session_id(lesson, settings.user, "")
        known = [run.session_id for run in session._runs("session_id")]
        mine = [id_parts(identifier)[-1] for identifier in known if identifier.startswith(prefix)]
        session.name = name or (mine[-1] if mine else session.name)
        session.resumed = session.name in mine
    return session


def _new_name() -> str:
    return f"{time.strftime('%m%d-%H%M')}-{os.urandom(3).hex()}"
