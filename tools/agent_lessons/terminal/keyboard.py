"""Reads the learner's lines: with editing and history on a terminal, and one a line from a pipe."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
import sys
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.terminal import signals
from agent_lessons.text import printable, redacted, storable

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

MAX_MESSAGE_LENGTH = 500_000


def is_person() -> bool:
    return sys.stdin.isatty()


def _has_editor() -> bool:
    """On Windows the editor draws on standard output, and fails if that is a file."""
    return is_person() and (sys.platform != "win32" or sys.stdout.isatty())


def read_line(prompt: str | None) -> str | None:
    """The next line, or None at the end of input. `prompt` is one that a lesson has printed."""
    plain_prompt = "You> " if is_person() and prompt is None else ""
    line = _edited_line(prompt) if _has_editor() else _plain_line(plain_prompt)
    if line and len(line.rstrip("\r\n")) > MAX_MESSAGE_LENGTH:
        raise TurnFailed(
            f"That message is over the limit of {MAX_MESSAGE_LENGTH:,} characters, and was not "
            "sent. Send a shorter one."
        )
    return None if line is None else redacted(storable(line.strip()))


def confirm(question: str) -> bool:
    """Ask the person at the terminal."""
    _forget_typed_ahead()
    prompt, answer = f"{question} [y/N] ", None
    with suppress(EOFError):
        answer = _ask(_new_session(), prompt) if _has_editor() else _plain_line(prompt)
    return (answer or "").strip().lower() in ("y", "yes")


def ask(prompt: str, words: Sequence[str] = ()) -> str:
    """One line, with its indent. Tab completes the words. Raises EOFError if input has ended."""
    if _has_editor():
        from prompt_toolkit.completion import WordCompleter

        session = _new_session()
        session.completer, session.complete_while_typing = WordCompleter(list(words)), False
        line: str | None = _ask(session, printable(prompt))
    else:
        line = _plain_line(printable(prompt) if is_person() else "")
    if line is None:
        raise EOFError
    return redacted(storable(line.rstrip()))


@contextmanager
def restored() -> Iterator[None]:
    """Leave the terminal as it was found, with nothing typed that the shell would run."""
    if not is_person():
        yield
        return
    if sys.platform != "win32":
        import termios

        modes = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        with suppress(Exception):  # after SIGHUP there is no terminal
            _forget_typed_ahead()
            if sys.platform != "win32" and termios.tcgetattr(sys.stdin) != modes:
                termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)
                print("\x1b[?2004l", file=sys.stderr)  # ends the mode that marks pasted text


def _plain_line(prompt: str) -> str | None:
    print(prompt, end="", file=sys.stderr, flush=True)
    line = rest = sys.stdin.readline(MAX_MESSAGE_LENGTH + 2)
    while len(rest) > MAX_MESSAGE_LENGTH and not rest.endswith("\n"):
        rest = sys.stdin.readline(MAX_MESSAGE_LENGTH + 2)
    return line or None


def _edited_line(prompt: str | None) -> str | None:
    # The editor draws the lesson's own prompt again, over the one that is there.
    print(end="\n" if prompt is None else "\r", file=sys.stderr, flush=True)
    while True:
        try:
            return _ask(_chat_session(), "You> " if prompt is None else prompt)
        except KeyboardInterrupt:
            console.note(f"{'Ctrl-D or /exit' if prompt is None else 'Ctrl-D'} leaves.")
        except EOFError:
            return None


def _ask(session: "PromptSession[str]", prompt: str) -> str:
    in_event_loop = False
    with suppress(RuntimeError):
        in_event_loop = asyncio.get_running_loop().is_running()
    try:
        # The editor's own handler would not put ours back.
        with signals.without_ctrl_c():
            return session.prompt([("bold", prompt)], in_thread=in_event_loop, handle_sigint=False)
    except BaseException:
        if session.app.is_running and session.app.loop:  # a signal came, and its thread goes on
            session.app.loop.call_soon_threadsafe(session.app.exit)
        raise


def _new_session() -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession(output=create_output(sys.stderr))


_chat_session = cache(_new_session)


def _forget_typed_ahead() -> None:
    """A "y" typed while the model was working is no answer to a question that came later."""
    from prompt_toolkit.input.typeahead import clear_typeahead

    if _has_editor():
        clear_typeahead(_chat_session().input)
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
