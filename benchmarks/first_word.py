"""How long a first tool or team turn takes: against not reading ahead, and an earlier release."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
import os
from pathlib import Path
import pty
import subprocess
import sys
from tempfile import TemporaryDirectory
import time

from agent_lessons import catalog
from agent_lessons.exercises.scripted import Server, without_settings
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.services.background import started_services
from agent_lessons.settings import Endpoint, Settings
import httpx2
from local_speed import TASKS, written_a_second
from overhead import Row

FIRST_STEPS = {"12": b"Tool: ", "14": b"Asks "}
TURN_ENDS = b"/redirects/traces/"


@dataclass(frozen=True)
class Waiting:
    """A lesson at its first prompt, on a terminal, with a new server of its own."""

    terminal: int
    model: Endpoint

    def seconds(self, line: str, until: bytes) -> float:
        began = time.perf_counter()
        os.write(self.terminal, f"{line}\r".encode())
        if FIRST_STEPS["12"] not in _read_until(self.terminal, until) and until == TURN_ENDS:
            raise LessonError("The model called no tool, so there is nothing to time. Try again.")
        return time.perf_counter() - began


def first_words(settings: Settings) -> Iterator[Row]:
    for number, step in FIRST_STEPS.items():
        lesson, times = catalog.original(number), []
        source = lesson.path.read_text(encoding="utf-8")
        for text in (source, source.replace("read_ahead=True", "read_ahead=False")):
            with _waiting(settings, text, LESSONS_LOCAL_MODEL=settings.local_model) as waiting:
                times.append(waiting.seconds(lesson.turns_to_try[0], step))
        now, before = times
        what = f"Lesson {number}, Enter to the first step, against not reading ahead"
        yield what, f"{now / before:.2f}x ({now:.1f} s against {before:.1f})"


def against_previous(settings: Settings, checkout: Path | None) -> Iterator[Row]:
    """Each release as a learner gets it: its own lesson 12, server and default model."""
    if not checkout:
        yield "Against the previous release", "not measured: give --previous DIR"
        return
    lesson = catalog.original("12")
    if not (earlier := checkout / lesson.path.name).is_file():
        raise UsageError(f"{checkout} has no lesson 12. Give --previous a clone of the course.")
    tools = str(checkout.resolve() / "tools")
    with (
        _waiting(settings, lesson.path.read_text(encoding="utf-8")) as ours,
        _waiting(settings, earlier.read_text(encoding="utf-8"), PYTHONPATH=tools) as theirs,
    ):
        against = f"{ours.model.model_id} against the previous release's {theirs.model.model_id}"
        now, before = (one.seconds(lesson.turns_to_try[0], TURN_ENDS) for one in (ours, theirs))
        figures = f"{now / before:.2f}x ({now:.1f} s against {before:.1f})"
        yield f"Lesson 12's first tool turn, {against}", figures
        for task in TASKS:
            now, before = written_a_second([ours.model, theirs.model], task)
            figures = f"{now / before:.2f}x ({now:.1f} against {before:.1f})"
            yield f"Tokens written a second, {task}, {against}", figures


@contextmanager
def _waiting(settings: Settings, source: str, **variables: str) -> Iterator[Waiting]:
    """As for a learner who types until the model has finished reading."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        (file := home / "lesson.py").write_text(source, encoding="utf-8")
        variables |= {"LESSONS_HOME": str(home), "LESSONS_CACHE": str(settings.cache)}
        scripted = stack.enter_context(Server())
        variables["PHOENIX_COLLECTOR_ENDPOINT"] = scripted.url
        environment = without_settings(os.environ) | variables
        # What is read ahead is the prompt of the lesson's last turn, so the log needs one.
        command, no_model = [sys.executable, str(file)], environment | scripted.settings()
        subprocess.run(command, env=no_model, input=b"Hello\n", capture_output=True, check=True)
        ours, theirs = pty.openpty()
        stack.callback(os.close, ours)
        stack.callback(lambda: [service.stop() for service in started_services(home)])
        process = subprocess.Popen(
            command, env=environment, stdin=theirs, stdout=theirs, stderr=theirs
        )
        stack.callback(stack.enter_context(process).kill)
        os.close(theirs)
        _read_until(ours, b"You>")
        time.sleep(2)
        running = started_services(home)[0].running()
        assert running
        url, key = f"http://127.0.0.1:{running.port}", {"Authorization": f"Bearer {running.key}"}
        while httpx2.get(f"{url}/slots", headers=key, timeout=600).json()[0]["is_processing"]:
            time.sleep(0.5)
        yield Waiting(ours, Endpoint(f"{url}/v1", running.key, running.label))


def _read_until(terminal: int, words: bytes) -> bytes:
    seen = b""
    while words not in seen:
        assert TURN_ENDS not in seen, "the turn ended with no step"
        seen += os.read(terminal, 65536)
    return seen
