"""Looks up a session's past in the log: for the greeting, for /sent and for /why."""

from collections.abc import Sequence
from contextlib import suppress
import difflib
import shlex

from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.record.record import Turn
from agent_lessons.record.session import Session
from agent_lessons.record.why import Place, Saying
from agent_lessons.storage.log import Entry, TurnLog
from agent_lessons.text import count, one_line

_TURNS_TO_RECALL = 3


def greeting(log: TurnLog, session: Session) -> str:
    """Which session this is: how it went so far, or how to come back to it."""
    if not session.marks.resumed:
        flags = shlex.join(["--user", session.user, "--session", session.name])
        return f"Session: new. Resume it later with --continue, or with\n  {flags}"
    lines = [f"Session: {session.name}, resumed for {session.user}"]
    with suppress(LessonError):
        kept = [pair for pair in enumerate(_entries(log, session), 1) if not pair[1].error]
        for number, entry in kept[-_TURNS_TO_RECALL:]:
            lines.append(f"{number:3} You> {one_line(entry.said, 68)}")
            lines.append(f"         {one_line(entry.reply, 68)}")
    return "\n".join(lines)


def no_such_session(session: Session, names: Sequence[str]) -> str:
    known = {name.casefold(): name for name in names}
    close = [known[name] for name in difflib.get_close_matches(session.name.casefold(), known)]
    hint = f" Close to it: {', '.join(close)}." if close else ""
    return f"{session.user} has no session named {session.name}, so this is a new one.{hint}"


def turn_of(log: TurnLog, session: Session, number: str = "") -> Turn | None:
    """The session's turn of that number, or its last."""
    if not number and (session.last or not session.marks.resumed):
        return session.last
    entries = _entries(log, session)
    if not number or not entries:
        return log.turn(entries[-1]) if entries else None
    if number not in map(str, range(1, len(entries) + 1)):
        has = count(len(entries), "turn")
        raise UsageError(f"This session has {has}. Give a number from 1 to {len(entries)}.")
    return log.turn(entries[int(number) - 1])


def sayings(
    log: TurnLog, session: Session, memories: Sequence[str], last: Turn | None
) -> list[Saying] | None:
    """All else that this user has said or been told, newest first. None if that is unknown."""
    try:
        entries = log.entries(user_id=session.user)
        numbers = {entry.id: number for number, entry in enumerate(_entries(log, session), 1)}
    except LessonError:
        return None
    if last and last.trace_id not in numbers:  # the log is not being written, or was reset
        return None
    found = [Saying(memory, f"memory {n}", "a memory") for n, memory in enumerate(memories, 1)]
    for part, who in (("said", "you, in"), ("reply", "a reply, in")):
        for entry in entries:
            here = entry.id in numbers
            where = f"session {entry.session} of {entry.lesson}"
            place: Place = "this session" if here else "another session"
            if not last or entry.id != last.trace_id:
                where = f"{who} turn {numbers[entry.id]}" if here else f"{who} {where}"
                text = getattr(entry, part)
                found.append(Saying(text, where, "a failed turn" if entry.error else place))
    return found


def _entries(log: TurnLog, session: Session) -> list[Entry]:
    only = {"lesson": session.lesson, "user_id": session.user, "session": session.name}
    return log.entries(None, **only)[::-1]
