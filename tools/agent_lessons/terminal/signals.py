"""Turns Ctrl-C and the signals that end a process into exceptions, so that clean-up runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
import signal
import sys
import threading
from types import FrameType

from agent_lessons import console

Deliver = Callable[[BaseException, FrameType | None], None]


def _raise(error: BaseException, _frame: FrameType | None) -> None:
    raise error


@contextmanager
def handled(deliver: Deliver = _raise) -> Iterator[None]:
    def handle(number: int, frame: FrameType | None) -> None:
        if number not in (signal.SIGINT, signal.SIGTERM):  # the terminal is gone
            console.discard_output(sys.stdout, sys.stderr)
        deliver(KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number), frame)

    def unraisable(lost: "sys.UnraisableHookArgs") -> None:
        """Ctrl-C can land in a generator that is being collected, where Python only prints it."""
        if lost.exc_type is not KeyboardInterrupt:
            print_unraisable(lost)

    before = {}
    print_unraisable, sys.unraisablehook = sys.unraisablehook, unraisable
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                before[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        sys.unraisablehook = print_unraisable
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def without_ctrl_c() -> Iterator[None]:
    """The line editor reads Ctrl-C as a key. As a signal, it would break the editor's start."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, lambda *_: None) if on_main_thread else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
