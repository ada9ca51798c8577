"""A process that outlives the lesson that started it, and is found again through a small file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
import json
import os
from pathlib import Path
import socket
import subprocess
import sys
import time

from agent_lessons.settings import make_folder
from agent_lessons.text import one_line
from filelock import FileLock
import psutil

_PRIVATE_PREFIXES = ("OPENAI_", "ANTHROPIC_", "PHOENIX_", "OTEL_", "LESSONS_")


@dataclass(frozen=True)
class Running:
    """What is written down about a process that we started."""

    pid: int
    mark: str  # also in its command line, so a reused process id is never taken for ours
    port: int
    label: str
    key: str = field(repr=False)

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            deadline = time.monotonic() + 2
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                if command := process.cmdline():
                    return process if self.mark in command else None
                time.sleep(0.01)  # it has none as it starts, nor as a launcher hands over to Python
        return None


@dataclass(frozen=True)
class Service:
    home: Path
    name: str

    @property
    def log(self) -> Path:
        return self.home / "logs" / f"{self.name}.log"

    @property
    def _file(self) -> Path:
        return self.home / "run" / f"{self.name}.json"

    def lock(self) -> FileLock:
        """Hold this from looking to starting, so that two lessons start one process."""
        return FileLock(make_folder(self.home / "run") / f"{self.name}.lock")

    def last_started(self) -> Running | None:
        try:
            return Running(**json.loads(self._file.read_text(encoding="utf-8")))
        except (OSError, ValueError, TypeError):
            return None

    def running(self) -> Running | None:
        started = self.last_started()
        return started if started and started.process() else None

    def start(
        self,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        *,
        port: int,
        label: str,
        key: str = "",
    ) -> Running:
        mark = f"agent-lessons-{os.urandom(8).hex()}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_PRIVATE_PREFIXES)}
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        make_folder(self.log.parent)
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, mark, *arguments],
                env={**inherited, **environment, "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"},
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in the lesson's terminal must not reach it
                creationflags=flags,
            )
        running = Running(process.pid, mark, port, label, key)
        try:
            draft = self._file.with_suffix(".new")
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(asdict(running)), encoding="utf-8")
            draft.replace(self._file)
        except OSError:
            process.kill()  # nothing could find it again
            raise
        return running

    def stop(self) -> bool:
        """End the process, if it is one that we started. Returns whether it was running."""
        with self.lock():
            running = self.running()
            if not running or not (process := running.process()):
                return False
            with suppress(psutil.NoSuchProcess):
                family = [*process.children(recursive=True), process]
                process.terminate()
                with suppress(psutil.TimeoutExpired):
                    process.wait(10)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            return True

    def last_words(self) -> str:
        """The end of the log, and where to read the rest."""
        with suppress(OSError, IndexError):
            line = self.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-1]
            return f'Its log, {self.log}, ends with "{one_line(line, 200)}".'
        return f"Its log is {self.log}."


def started_services(home: Path) -> list[Service]:
    return [Service(home, file.stem) for file in sorted((home / "run").glob("*.json"))]


def port_is_taken(port: int) -> bool:
    # Windows and macOS let 127.0.0.1 be bound over a server that listens on every address.
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=0.2):
        return True
    # Only binding finds a port that is reserved, or whose server is not listening yet.
    with socket.socket() as probe:
        if sys.platform != "win32":  # a port that was closed a moment ago is free
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return True
        return False


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
