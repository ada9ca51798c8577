"""`lessons watch`: any script, with a model and Phoenix supplied, and its calls recorded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
import os
from pathlib import Path
import sys
from urllib.parse import quote

from agent_lessons import catalog, console
from agent_lessons.chat.turns import Engine
from agent_lessons.debugger.watch import agno_runs, reach, script, sending
from agent_lessons.debugger.watch.grouping import Grouping
from agent_lessons.debugger.watch.models import Models
from agent_lessons.debugger.watch.spans import Spans
from agent_lessons.debugger.watch.watched_turn import WatchedTurn
from agent_lessons.kit.errors import UsageError
from agent_lessons.record import tap
from agent_lessons.record.events import Listener, ignore
from agent_lessons.record.marks import Marks
from agent_lessons.record.session import Session
from agent_lessons.services import phoenix
from agent_lessons.settings import Settings, export, load_settings
from agent_lessons.storage.log import TurnLog
from agent_lessons.text import count
from dotenv import load_dotenv

Remark = Callable[[str], object]


def watch(command: list[str]) -> int:
    command = command[1:] if command[0] == "--" and command[1:] else command
    source, path = script.read(command[0]), Path(command[0]).resolve()
    if script.is_a_lesson(source):  # it records its own turns
        return script.run(source, command)
    with watching(path, settings_for(path, console.note), console.note) as recorder:
        recorder.grouping.hear_lines()
        try:
            return script.run(source, command)
        finally:
            recorder.grouping.finish()
            recorder.sum_up()


@contextmanager
def watching(file: Path, settings: Settings, remark: Remark) -> Iterator["Recorder"]:
    """Supply a model and Phoenix, and record each call to a model that the block makes."""
    if phoenix.ensure_started(settings):
        console.note("Phoenix is starting in the background. Its links work once it is up.")
    models, spans = Models(settings), Spans(file.stem, settings)
    engine = Engine(spans.tracing, TurnLog(settings), file, models.described)
    session = Session(file.stem, settings.user, marks=Marks(one_conversation=False))
    recorder = Recorder(engine, session, spans)
    try:
        for name in models.supply():
            remark(f"Model: {name}")
        remark(f"Traces: {spans.tracing.link('projects', file.stem)}")
        _supply_phoenix(settings, file.stem)
        tap.install(partial(sending.policy, models, recorder.grouping))
        spans.observe(recorder.grouping)
        agno_runs.trace_runs(spans)
        yield recorder
    finally:
        spans.tracing.shutdown()


def settings_for(file: Path, remark: Remark) -> Settings:
    """From the first .env of the current folder, the file's and, unless it is a lesson, ours."""
    is_a_lesson = script.is_a_lesson(file.read_bytes())
    folders = (Path.cwd(), file.parent, ours := catalog.course_folder())
    folder = next((folder for folder in folders if (folder / ".env").is_file()), ours)
    try:
        settings = load_settings(file.parent if is_a_lesson else folder)
    except UsageError:
        if is_a_lesson or folder == ours or os.environ.get("LESSONS_ENV_FILE"):
            raise
        # A tutorial's .env may have names, such as OPENAI_MODEL, that a lesson takes for slips.
        try:
            load_dotenv(folder / ".env")
        except ValueError:
            raise UsageError(f"{folder / '.env'} is not UTF-8 text. Save it as UTF-8.") from None
        os.environ["LESSONS_ENV_FILE"] = os.devnull
        settings = load_settings()
        del os.environ["LESSONS_ENV_FILE"]
    export(settings)
    for note in settings.notes:
        remark(note)
    return reach.with_ours_recognised(settings)


def _supply_phoenix(settings: Settings, project: str) -> None:
    """For a script that traces itself, with Phoenix's exporter or with OpenTelemetry's."""
    os.environ.update(reach.phoenix_variables(settings))
    os.environ.setdefault("PHOENIX_PROJECT_NAME", project)
    if not any(name.startswith("OTEL_") for name in os.environ):
        os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{settings.phoenix_url}/v1/traces"
        os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"openinference.project.name={quote(project)}"


class Recorder:
    def __init__(self, engine: Engine, session: Session, spans: Spans) -> None:
        self.engine, self.session, self.spans = engine, session, spans
        self.grouping = Grouping(self._save)
        self.listener: Listener = ignore
        self._saved: list[tuple[str, int]] = []  # each turn's id, and its calls

    def _save(self, watched: WatchedTurn) -> None:
        """A script's turn is known to be over only afterwards, so that is when it is opened."""
        turn = watched.as_open_turn()
        turn.emit = self.listener
        with self.engine.turn(turn, self.session, self.spans.trace_of(watched)) as trace:
            self.spans.add_calls(watched, trace.root)
        self._saved.append((turn.record.trace_id, len(turn.calls)))
        if turn.interruption:
            raise turn.interruption

    def sum_up(self) -> None:
        with suppress(OSError, ValueError):  # so that our words come after the script's
            sys.stdout.flush()
        if self.spans.script_traces_itself:
            console.note("The script traces itself, so its spans go where it sends them.")
        if self.engine.log_problem:
            console.warn(self.engine.log_problem)
        elif self._saved:
            turns, calls = count(len(self._saved), "turn"), sum(n for _, n in self._saved)
            console.note(f"Recorded {turns}, with {count(calls, 'call')}. See `lessons log`.")
            console.note(f"`lessons show {self._saved[-1][0][:8]}` shows what was sent last.")
        else:
            console.note("The script made no call to a model that could be recorded.")
