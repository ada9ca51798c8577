"""Decides when Ctrl-C or a signal may break into a turn."""

from collections.abc import Iterator
from contextlib import contextmanager
import re
import threading
import time
import traceback
from types import FrameType

from agent_lessons.record.open_turn import OpenTurn

# An exception in the middle of these leaves a lock held or a database connection broken.
_DELICATE = re.compile(
    r"(sqlalchemy|agno\.db|importlib|rich|logging|filelock|psycopg"
    r"|agent_lessons\.(storage|tracing))\b"
)
_GRACE_SECONDS = 1.0

stopping = threading.Event()  # tells other threads to begin no more turns
in_a_chat = threading.Event()  # a person has typed a line, and the next prompt is not there yet
_watched: list[OpenTurn] = []  # the main thread's, which is where Python handles signals


@contextmanager
def watching(turn: OpenTurn) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread:
        _watched.append(turn)
    try:
        yield
    finally:
        if on_main_thread:
            _watched[:] = [other for other in _watched if other is not turn]


def interrupt(error: BaseException, frame: FrameType | None) -> None:
    """Call this from a signal handler. Where raising is unsafe, the turn stops at its next step."""
    if not _watched:
        if in_a_chat.is_set() and isinstance(error, KeyboardInterrupt):
            in_a_chat.clear()  # it just missed its turn, and must not end the chat; a second does
            return
        stopping.set()
        raise error
    turn = _watched[-1]
    insists = turn.interruption is not None
    if not isinstance(turn.interruption, SystemExit):
        turn.interruption = error
    if turn.settled or (_may_be_in_own_history(turn) and not insists):
        return
    turn.fail(error)
    if turn.cancel:
        turn.cancel()
    elif turn.running and (insists or not _is_delicate(frame)):
        raise error


def _may_be_in_own_history(turn: OpenTurn) -> bool:
    """A lesson with its own loop adds a reply to its list at once, and we cannot take it out."""
    ended = turn.calls[-1].ended if turn.calls and turn.pieces is None else None
    return ended is not None and time.monotonic() - ended < _GRACE_SECONDS


def _is_delicate(frame: FrameType | None) -> bool:
    modules = [str(outer.f_globals.get("__name__")) for outer, _ in traceback.walk_stack(frame)]
    return modules[0] == "contextlib" or any(map(_DELICATE.match, modules))
