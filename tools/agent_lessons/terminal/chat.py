"""The session that the learner is in, and where its commands look things up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
import difflib
import shlex
from typing import TYPE_CHECKING

from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.marks import Marks
from agent_lessons.record.record import Turn
from agent_lessons.record.session import Session
from agent_lessons.record.why import Place, Saying
from agent_lessons.settings import Settings
from agent_lessons.storage.log import Entry, TurnLog
from agent_lessons.text import count, one_line

if TYPE_CHECKING:
    from agent_lessons.storage.store import Store

_TURNS_TO_RECALL = 3


@dataclass(frozen=True)
class Command:
    """A slash command from outside the terminal's own code."""

    arguments: str
    does: str
    carry_out: Callable[["Chat", str], None]


@dataclass
class Chat:
    settings: Settings
    session: Session
    store: "Store | None"
    uses_memories: bool = False
    ranking: tuple[str, Sequence[str]] | None = None  # a line, and every passage for it, best first
    more_commands: Mapping[str, Command] = field(default_factory=dict)

    @property
    def log(self) -> TurnLog:
        return TurnLog(self.settings)

    def start_anew(self) -> None:
        old = self.session
        marks = Marks(lists_all=old.marks.lists_all)
        self.session = Session(old.lesson, old.user, stored=old.stored, marks=marks)
        self.session.earlier_ids = old.earlier_ids | {old.id}

    def greeting(self, asked_for: str | None = None) -> str:
        """Which session this is: how it went so far, or how to come back to it."""
        session = self.session
        if session.marks.resumed:
            lines = [f"Session: {session.name}, resumed for {session.user}"]
            return "\n".join([*lines, *self._last_turns()])
        flags = shlex.join(["--user", session.user, "--session", session.name])
        new = f"Session: new. Resume it later with --continue, or with\n  {flags}"
        if asked_for is None or not self.store:
            return new
        known = {name.casefold(): name for name in self.store.session_names()}
        close = [known[name] for name in difflib.get_close_matches(asked_for.casefold(), known)]
        hint = f" Close to it: {', '.join(close)}." if close else ""
        return (
            f"{session.user} has no session named {asked_for}, so this is a new one.{hint}\n{new}"
        )

    def turn(self, number: str = "") -> Turn | None:
        """This session's turn of that number, or its last."""
        if not number and (self.session.last or not self.session.marks.resumed):
            return self.session.last
        entries = self._entries()
        if not number or not entries:
            return self.log.turn(entries[-1]) if entries else None
        if number not in map(str, range(1, len(entries) + 1)):
            has = count(len(entries), "turn")
            raise UsageError(f"This session has {has}. Give a number from 1 to {len(entries)}.")
        return self.log.turn(entries[int(number) - 1])

    def sayings(self, last: Turn | None) -> list[Saying] | None:
        """All else that this user has said or been told, newest first. None if that is unknown."""
        try:
            entries = self.log.entries(user_id=self.session.user)
            numbers = {entry.id: number for number, entry in enumerate(self._entries(), 1)}
            memories = self.store.memories() if self.store else []
        except LessonError:
            return None
        if last and last.trace_id not in numbers:  # the log is not being written, or was reset
            return None
        sayings = [Saying(m.memory, f"memory {n}", "a memory") for n, m in enumerate(memories, 1)]
        for part, who in (("said", "you, in"), ("reply", "a reply, in")):
            for entry in entries:
                here = entry.id in numbers
                where = f"session {entry.session} of {entry.lesson}"
                place: Place = "this session" if here else "another session"
                if not last or entry.id != last.trace_id:
                    where = f"{who} turn {numbers[entry.id]}" if here else f"{who} {where}"
                    text = getattr(entry, part)
                    sayings.append(Saying(text, where, "a failed turn" if entry.error else place))
        return sayings

    def _entries(self) -> list[Entry]:
        session = self.session
        only = {"lesson": session.lesson, "user_id": session.user, "session": session.name}
        return self.log.entries(None, **only)[::-1]

    def _last_turns(self) -> Iterator[str]:
        try:
            kept = [pair for pair in enumerate(self._entries(), 1) if not pair[1].error]
        except LessonError:
            return
        for number, entry in kept[-_TURNS_TO_RECALL:]:
            yield f"{number:3} You> {one_line(entry.said, 68)}"
            yield f"         {one_line(entry.reply, 68)}"
