"""Runs a file in this process, as `python FILE` would run it in its own."""

import ast
from collections.abc import Callable, Iterator
from pathlib import Path
import signal
import sys
import threading
from types import ModuleType
from typing import Any

from agent_lessons import console
from agent_lessons.kit.errors import UsageError
import wrapt


def read(name: str) -> bytes:
    path = Path(name)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"{name} {problem}. Name a Python script, as in `lessons watch chat.py`.")
    return path.read_bytes()


def is_a_lesson(source: bytes) -> bool:
    """Whether it imports `start`, which supplies and records all that watch would."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return False
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return "agent_lessons" in imported | modules and bool({"start", "*"} & (imported | used))


def run(source: bytes, command: list[str]) -> int:
    """Returns the exit status, once the script's threads have ended too."""
    path, main = Path(command[0]).absolute(), ModuleType("__main__")
    main.__file__ = str(path)
    # runpy would take __main__ away while the script's threads, or pickle, still need it.
    sys.modules["__main__"], sys.argv = main, command
    sys.path.insert(0, str(path.resolve().parent))
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # asyncio looks for this very handler
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
        status = 0
    except SystemExit as leaving:
        status = _asked_for(leaving.code)
    except BaseException as error:
        status = _report(error)
    vars(threading)["_shutdown"]()  # as Python does at exit, and multiprocessing after a target
    return status


def hear_lines(heard: Callable[[str], None]) -> None:
    """Tell of each line that the script reads from standard input."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "builtins.input/result":  # at a terminal, input() does not use sys.stdin
            heard(arguments[0])

    class Overheard(wrapt.ObjectProxy[Any]):
        def readline(self, size: int = -1) -> str:
            heard(line := str(self.__wrapped__.readline(size)))
            return line

        def read(self, size: int = -1) -> str:
            heard(text := str(self.__wrapped__.read(size)))
            return text

        def __iter__(self) -> Iterator[str]:
            return iter(self.readline, "")

        def __next__(self) -> str:
            return next(iter(self))

    sys.addaudithook(audit)
    if sys.stdin:  # getpass would show a password on Windows, if these two differed
        vars(sys).update(dict.fromkeys(("stdin", "__stdin__"), Overheard(sys.stdin)))


def _asked_for(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def _report(error: BaseException) -> int:
    frames = error.__traceback__.tb_next if error.__traceback__ else None  # the first one is ours
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    if isinstance(error, ModuleNotFoundError):
        console.warn(
            "A watched script runs in the course's environment. To add a package to that, use "
            "`uv run --with PACKAGE lessons watch FILE`. For a script with an environment of its "
            "own, see docs/your-own-agent.md."
        )
    return 130 if isinstance(error, KeyboardInterrupt) else 1
