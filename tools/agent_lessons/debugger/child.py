"""Runs a file in a process of its own, with a time limit, and talks to it by pipe."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
import json
import os
from pathlib import Path
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Any, Self

from agent_lessons import console
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Turn
from agent_lessons.terminal.json_lines import RECORD_PREFIX, Orders
from agent_lessons.text import one_line
import psutil
from pydantic import TypeAdapter

NEW_SESSION = "/new"
TIME_TO_START = 3600  # it may download a model, or index a folder
TIME_TO_ANSWER = 1800
TIME_TO_END = 30
_TURN = TypeAdapter(Turn)
_warn_once = cache(console.warn)  # however many runs meet the same trouble


class OverTimeError(LessonError):
    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(
            f"{path.name} was still running after {seconds:g} s, and was stopped. "
            "Look for a loop that never ends."
        )


class Child:
    """At the end of its `with` block it is ended, with every process that it started."""

    def __init__(
        self, path: Path, arguments: Sequence[str], time_limit: float, **options: Any
    ) -> None:
        """`arguments` are Python's, and `options` are Popen's."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            [sys.executable, *arguments], start_new_session=True, **pipes | options
        )
        self._path = path
        self._printed = queue.Queue[bytes](maxsize=1000)
        self.allow(time_limit)
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        family = list(_descendants(self.process.pid)) if self.process.poll() is None else []
        try:
            self.process.terminate()  # so that it can deliver its traces
            self.allow(TIME_TO_END)
            with suppress(OverTimeError):
                self.wait()
        finally:
            self.process.kill()
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            if sys.platform != "win32":  # one whose parent has ended is still in the process group
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)

    def allow(self, seconds: float) -> None:
        """Set the time limit anew, from now."""
        self._limit, self._deadline = seconds, time.monotonic() + seconds

    def send(self, text: str) -> None:
        assert self.process.stdin
        with suppress(OSError):  # if it has died, the next read says so
            self.process.stdin.write(text.encode(errors="replace"))
            self.process.stdin.flush()

    def lines(self) -> Iterator[str]:
        """What it prints, until it ends. The pipe may outlive it, in a process that it started."""
        while time.monotonic() < self._deadline:
            has_ended = self.process.poll() is not None
            try:
                line = self._printed.get(timeout=1)
            except queue.Empty:
                if has_ended:
                    return
                continue
            if not line:
                self._printed.put(line)  # for the next reader
                return
            yield line.decode(errors="replace")
        raise OverTimeError(self._path, self._limit)

    def wait(self) -> int:
        """End its input, and return its exit status."""
        if self.process.stdin:
            with suppress(OSError):
                self.process.stdin.close()
        for _ in self.lines():
            pass
        try:
            return self.process.wait(self._deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise OverTimeError(self._path, self._limit) from None

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for line in pipe:
                self._printed.put(line)
        self._printed.put(b"")


def _descendants(pid: int) -> Iterator[psutil.Process]:
    """All but the course's background services, which are meant to stay."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children():
            with suppress(psutil.Error):
                if not re.search(r"agent-lessons-[0-9a-f]{16}", " ".join(child.cmdline())):
                    yield from (child, *_descendants(child.pid))


class LessonStoppedError(LessonError):
    def __init__(self, path: Path, status: int) -> None:
        why = "Its own message says why."
        if status == 0:
            why = "Name a file that reads lines from standard input, as input() does."
        super().__init__(f"{path.name} stopped before it had answered. {why}")
        self.exit_status = 2 if status in (0, 2) else 1


class DrivenLesson:
    """Types lines into a file, and gets the record of each turn."""

    def __init__(
        self,
        path: Path,
        environment: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        stderr: IO[bytes] | None = None,
        orders: Orders | None = None,
        cwd: Path | None = None,
        under: Sequence[str] = (),
    ) -> None:
        """`under` is a program that runs the file, and its own arguments."""
        environment = {**(os.environ if environment is None else environment)}
        environment |= (orders or Orders()).as_environment()
        self._path, self._command = path, [*under, str(path), *arguments]
        self._options: dict[str, Any] = {"env": environment, "stderr": stderr, "cwd": cwd}
        self._child: Child | None = None
        self.time_to_answer = TIME_TO_ANSWER
        self.statuses: list[int] = []  # with which the file has ended, each time that it was run

    @property
    def process(self) -> subprocess.Popen[bytes] | None:
        return self._child.process if self._child else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close(at_once=bool(failure))  # after a signal, nobody wants the reply

    def start(self) -> None:
        """Launch the file, unless it is running, and wait until it asks for a line."""
        if not self._child:
            self._child = Child(self._path, self._command, TIME_TO_START, **self._options)
            self._until_ready(self._child)

    def say(self, line: str) -> Turn:
        self.start()
        assert self._child
        self._child.allow(self.time_to_answer)
        self._child.send(json.dumps(line, ensure_ascii=False) + "\n")
        turn = self._until_ready(self._child)
        return turn or Turn(line, "", (), error="The lesson did not send this line.")

    def converse(self, lines: Sequence[str], label: str) -> Iterator[Turn]:
        """Say each line. At /new the file is restarted, which works for every kind of history."""
        for line in lines:
            if line == NEW_SESSION:
                self.close()
                continue
            self.start()  # it may draw a progress bar of its own
            console.show_spinner(f"{label}: {one_line(line, 40)}")
            turn = self.say(line)
            console.hide_spinner()
            yield turn

    def close(self, at_once: bool = False) -> None:
        child, self._child = self._child, None
        if child:
            with child, suppress(OverTimeError):
                child.allow(0 if at_once else TIME_TO_END)
                self.statuses.append(child.wait())

    def _until_ready(self, child: Child) -> Turn | None:
        turn = None
        for line in child.lines():
            match json.loads(line[1:]) if line.startswith(RECORD_PREFIX + "{") else None:
                case {"ready": _}:
                    return turn
                case {"turn": record}:
                    turn = _TURN.validate_python(record)
                case {"allow": seconds}:
                    child.allow(seconds)
                case {"warn": problem}:
                    _warn_once(problem)
                case {"ended": _} if turn:  # a script that answers once is started for each line
                    self.close()
                    return turn
        raise LessonStoppedError(self._path, child.wait())
