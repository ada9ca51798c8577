"""One user's conversation with one lesson."""

from dataclasses import dataclass, field
import os
import threading
import time

from agent_lessons.record.marks import Marks
from agent_lessons.record.record import Turn


def new_name() -> str:
    return f"{time.strftime('%m%d-%H%M')}-{os.urandom(3).hex()}"


@dataclass
class Session:
    lesson: str
    user: str
    name: str = field(default_factory=new_name)
    stored: bool = False  # Agno keeps it too, so that it can be resumed
    marks: Marks = field(default_factory=Marks)
    earlier_ids: frozenset[str] = frozenset()  # of the sessions that /new has left
    last: Turn | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def id(self) -> str:
        return session_id(self.lesson, self.user, self.name)

    def add(self, turn: Turn, partly_kept: bool = False) -> Turn:
        """Returns the turn with each message marked as new or replayed."""
        with self._lock:
            self.last = self.marks.marked(turn, partly_kept)
            return self.last


def session_id(lesson: str, user: str, name: str) -> str:
    """Agno and Phoenix each have one space of session ids, for all users and all lessons."""
    return ":".join(part.replace("%", "%25").replace(":", "%3A") for part in (lesson, user, name))


def id_parts(identifier: str) -> list[str]:
    return [part.replace("%3A", ":").replace("%25", "%") for part in identifier.split(":")]
