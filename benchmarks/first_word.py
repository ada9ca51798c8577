"""How soon a first tool or team turn shows something, with and without reading ahead."""

from collections.abc import Iterator
import os
from pathlib import Path
import pty
import subprocess
import sys
from tempfile import TemporaryDirectory
import time

from agent_lessons.commands import catalog
from agent_lessons.services.models import local_model
from agent_lessons.settings import Settings
from agent_lessons.testing import Server
import httpx2
from overhead import Row

FIRST_STEPS = {"12": b"Tool: ", "14": b"Asks "}


def first_words(settings: Settings) -> Iterator[Row]:
    for number, step in FIRST_STEPS.items():
        lesson = catalog.original(number)
        source = lesson.path.read_text(encoding="utf-8")
        now, before = (
            _seconds(settings, text, lesson.turns_to_try[0], step)
            for text in (source, source.replace("read_ahead=True", "read_ahead=False"))
        )
        what = f"Lesson {number}, Enter to the first step, against not reading ahead"
        yield what, f"{now / before:.2f}x ({now:.1f} s against {before:.1f})"


def _seconds(settings: Settings, source: str, line: str, step: bytes) -> float:
    """On a new server, for a learner who types until the model has finished reading."""
    local_model.service_for(settings).stop()
    model = local_model.ensure_running(settings)
    slots, key = model.url.removesuffix("v1") + "slots", {"Authorization": f"Bearer {model.key}"}
    ours, theirs = pty.openpty()

    def wait_for(words: bytes) -> None:
        seen = b""
        while words not in seen:
            seen += os.read(ours, 65536)
            assert b"/redirects/traces/" not in seen, "the turn ended with no step"

    with TemporaryDirectory() as folder, Server() as collector:
        (file := Path(folder, "lesson.py")).write_text(source, encoding="utf-8")
        environment = os.environ | {
            "LESSONS_DATABASE_URL": f"sqlite:///{folder}/lessons.db",
            "PHOENIX_COLLECTOR_ENDPOINT": collector.url,
        }
        command = [sys.executable, str(file)]
        with subprocess.Popen(
            command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs
        ) as process:
            os.close(theirs)
            try:
                wait_for(b"You>")
                time.sleep(2)
                while httpx2.get(slots, headers=key, timeout=600).json()[0]["is_processing"]:
                    time.sleep(0.5)
                began = time.perf_counter()
                os.write(ours, f"{line}\r".encode())
                wait_for(step)
                return time.perf_counter() - began
            finally:
                process.kill()
                os.close(ours)
