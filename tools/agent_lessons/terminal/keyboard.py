"""Reads the learner's lines: with editing and history on a terminal, and one a line from a pipe."""

import asyncio
from contextlib import suppress
from functools import cache
import sys
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.errors import TurnFailed
from agent_lessons.terminal import display
from agent_lessons.terminal.streams import read_input
from agent_lessons.text import storable

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

MAX_MESSAGE_LENGTH = 500_000


def is_person() -> bool:
    return sys.stdin.isatty()


def read_line(editing: bool) -> str | None:
    """The next line, or None at the end of input."""
    if display.DRIVEN:
        display.tell_driver({"ready": True})
    line = _edited_line() if editing and is_person() else _plain_line()
    if line and len(line.rstrip("\r\n")) > MAX_MESSAGE_LENGTH:
        raise TurnFailed(
            f"That message is over the limit of {MAX_MESSAGE_LENGTH:,} characters, and was not "
            "sent. Send a shorter one."
        )
    return None if line is None else storable(line.strip())


def confirm(question: str) -> bool:
    """Only a person can say yes. A piped line is never read as an answer."""
    if not is_person():
        return False
    _forget_typed_ahead()
    try:
        answer = _new_session().prompt(f"{question} [y/N] ", in_thread=_in_event_loop())
    except EOFError:
        return False
    return answer.strip().lower() in ("y", "yes")


def _plain_line() -> str | None:
    line = rest = read_input(MAX_MESSAGE_LENGTH + 2)
    while len(rest) > MAX_MESSAGE_LENGTH and not rest.endswith("\n"):
        rest = sys.stdin.readline(MAX_MESSAGE_LENGTH + 2)
    return line or None


def _edited_line() -> str | None:
    console.note("")
    try:
        return _chat_session().prompt([("bold", "You> ")], in_thread=_in_event_loop())
    except KeyboardInterrupt:
        console.note("Ctrl-D or /exit leaves.")
        return ""
    except EOFError:
        return None


def _new_session() -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession(output=create_output(sys.stderr))


_chat_session = cache(_new_session)


def _forget_typed_ahead() -> None:
    """A "y" typed while the model was working is no answer to a question that came later."""
    from prompt_toolkit.input.typeahead import clear_typeahead

    clear_typeahead(_chat_session().input)
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _in_event_loop() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return False
