"""The terminal. Replies and results go to standard output, and notes to standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
import io
import os
import sys
from typing import TextIO

from agent_lessons.kit.errors import LessonError
from agent_lessons.text import printable, redacted
from rich.console import Console
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from rich.spinner import Spinner
from rich.text import Text

# Markup and emoji codes are off: "[/INST]" and ":smile:" are text like any other.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_spinner = Live(
    console=err, transient=True, redirect_stdout=False, redirect_stderr=False, refresh_per_second=5
)


def _tolerate_any_text() -> None:
    """Pipes and files are UTF-8, also on Windows. What cannot be coded is replaced, not fatal."""
    with suppress(io.UnsupportedOperation):  # a second lesson finds it already being read
        if isinstance(sys.stdin, io.TextIOWrapper):
            encoding = None if sys.stdin.isatty() else "utf-8-sig"
            sys.stdin.reconfigure(encoding=encoding, errors="replace")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            as_it_is = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if as_it_is else "utf-8", errors="backslashreplace")


def note(message: str, style: str = "dim") -> None:
    """Tell the learner something. A line with a link is never broken, so the link still opens."""
    unbroken = "://" in message or not err.is_terminal
    err.print(Text(printable(redacted(message)), style), soft_wrap=unbroken)


def warn(message: str) -> None:
    note(message, "yellow")


def complain(message: str) -> None:
    note(redacted(message, words_too=True), "red")


def show_spinner(label: str) -> None:
    if err.is_terminal:
        name = "dots" if err.encoding.startswith("utf") else "line"
        _spinner.update(Spinner(name, Text(printable(label), "dim")))
        _spinner.start()


def hide_spinner() -> None:
    _spinner.stop()


@contextmanager
def working(label: str) -> Iterator[None]:
    """Show a spinner on a terminal, or one line elsewhere."""
    if not err.is_terminal:
        note(label)
    show_spinner(label)
    try:
        yield
    finally:
        hide_spinner()


def progress_bar() -> Progress:
    return Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=err,
        redirect_stdout=False,
        refresh_per_second=2,
    )


def discard_output(*streams: TextIO) -> None:
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def named_errors() -> Iterator[None]:
    """Run a command, ending it with a message and an exit status in place of a traceback."""
    _tolerate_any_text()
    try:
        try:
            yield
        finally:
            hide_spinner()
    except LessonError as error:
        complain(str(error))
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        note("")
        sys.exit(130)
    except BrokenPipeError:  # as in `... | head`
        discard_output(sys.stdout)
        sys.exit(1)
    except OSError as error:
        if isinstance(error, ConnectionError | TimeoutError):  # a lesson's own, and no file's
            raise
        place = f" ({error.filename})" if error.filename else ""
        complain(f"{error.strerror or error}{place}. Check the folder and its free disk space.")
        sys.exit(1)
