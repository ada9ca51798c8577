"""The streams for lessons that keep their own loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
import io
from pathlib import Path
import sys
from typing import TextIO, cast

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.settings import load_settings
from agent_lessons.storage import progress
from agent_lessons.terminal import keyboard, signals
from agent_lessons.terminal.arguments import parse_arguments
from agent_lessons.terminal.screen import say_what_is_next
from agent_lessons.text import printable, redacted


@dataclass(frozen=True)
class Terminal:
    input: TextIO
    output: TextIO


class _Stream(io.TextIOBase):
    """What the lesson wrote last, with no line end, is the prompt for what it reads next."""

    def __init__(self, read_line: Callable[[str], str | None]) -> None:
        self._read_line, self._prompt = read_line, ""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        prompt, self._prompt = self._prompt, ""
        line = self._read_line(prompt)
        return "" if line is None else f"{line}\n"

    def write(self, text: str, /) -> int:
        console.hide_spinner()
        shown = printable(redacted(text)) if sys.stdout.isatty() else redacted(text)
        self._prompt = (self._prompt + shown).rpartition("\n")[2][-200:]
        sys.stdout.write(shown)
        sys.stdout.flush()
        return len(text)


def terminal_reading(read_line: Callable[[str], str | None]) -> Terminal:
    stream = cast(TextIO, _Stream(read_line))
    return Terminal(stream, stream)


@contextmanager
def plain_terminal(file: str) -> Iterator[Terminal]:
    """For a lesson with no model: --help, line editing, and control characters made harmless."""
    with console.named_errors(), signals.handled(), keyboard.restored():
        parse_arguments(Path(file), stores=False, flags={})
        with suppress(LessonError):  # this lesson needs no settings, so wrong ones do not stop it
            progress.record(load_settings(Path(file).parent), Path(file).stem, "ran")
        yield terminal_reading(keyboard.read_line)
        say_what_is_next(Path(file))
