"""The streams for lessons that keep their own loop, and the way that any lesson ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
import io
from pathlib import Path
import signal
import sys
from typing import TextIO, cast

from agent_lessons import console
from agent_lessons.errors import LessonError
from agent_lessons.settings import load_settings
from agent_lessons.storage import progress
from agent_lessons.terminal.arguments import parse_arguments
from agent_lessons.text import printable


@dataclass(frozen=True)
class Terminal:
    input: TextIO
    output: TextIO


class _Input(io.TextIOBase):
    def __init__(self, readline: Callable[[], str]) -> None:
        self._readline = readline

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self._readline()


class _Output(io.TextIOBase):
    def write(self, text: str, /) -> int:
        console.hide_spinner()
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()
        return len(text)


def read_input(limit: int = -1) -> str:
    """A line of standard input. A terminal echoes no line end for Ctrl-D, so this adds one."""
    line = sys.stdin.readline(limit)
    if not line and sys.stdin.isatty():
        print(file=sys.stderr)
    return line


def terminal_reading(readline: Callable[[], str]) -> Terminal:
    return Terminal(cast(TextIO, _Input(readline)), cast(TextIO, _Output()))


@contextmanager
def plain_terminal(file: str) -> Iterator[Terminal]:
    """For a lesson with no model: --help, a quiet Ctrl-C, and control characters made harmless."""
    with console.named_errors():
        parse_arguments(Path(file), stores=False, flags={})
        with suppress(LessonError):  # this lesson needs no settings, so wrong ones do not stop it
            progress.record(load_settings(Path(file).parent).home, Path(file).stem, "ran")
        yield terminal_reading(read_input)


def exit_cleanly_on_signals() -> None:
    """Unwind on SIGTERM and SIGHUP, so that the last trace is delivered and servers are stopped."""

    def leave(number: int, _frame: object) -> None:
        if number != signal.SIGTERM:  # the terminal is gone, and writing to it would fail
            console.discard_output(sys.stdout, sys.stderr)
        raise SystemExit(128 + number)

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, leave)
