"""`lessons watch`: any script, with a model and Phoenix supplied, and its calls recorded."""

from argparse import PARSER, ArgumentParser
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
import os
from pathlib import Path
import sys
from urllib.parse import quote

from agent_lessons import console
from agent_lessons.commands import catalog
from agent_lessons.commands.watch import agno_runs, reach, script, sending
from agent_lessons.commands.watch.grouping import Grouping
from agent_lessons.commands.watch.models import Models
from agent_lessons.commands.watch.spans import Spans
from agent_lessons.commands.watch.watched_turn import WatchedTurn
from agent_lessons.engine.turns import Engine
from agent_lessons.errors import UsageError
from agent_lessons.record.marks import Marks
from agent_lessons.record.session import Session
from agent_lessons.services import phoenix
from agent_lessons.settings import Settings, export, load_settings
from agent_lessons.storage.log import TurnLog
from agent_lessons.text import count
from agent_lessons.wire import tap
from dotenv import load_dotenv


def add_watch(parser: ArgumentParser) -> None:
    parser.usage = "lessons watch [-h] FILE [ARG]..."
    # One argument, because argparse would take a "--" after FILE for its own.
    parser.add_argument(
        "script", nargs=PARSER, metavar="FILE", help="the script, then its arguments"
    )
    parser.set_defaults(carry_out=lambda asked: watch(asked.script, catalog.course_folder()))


def watch(command: list[str], course_folder: Path) -> int:
    command = command[1:] if command[0] == "--" and command[1:] else command
    source, path = script.read(command[0]), Path(command[0]).resolve()
    if script.is_a_lesson(source):  # it records its own turns
        return script.run(source, command)
    settings = _settings(path.parent, course_folder)
    if phoenix.ensure_started(settings):
        console.note("Phoenix is starting in the background. Its links work once it is up.")
    models, spans = Models(settings), Spans(path.stem, settings)
    engine = Engine(spans.tracing, TurnLog(settings), path, models.described)
    session = Session(path.stem, settings.user, marks=Marks(one_conversation=False))
    recorder = _Recorder(engine, session, spans)
    grouping = Grouping(recorder.save)
    try:
        for name in models.supply():
            console.note(f"Model: {name}")
        console.note(f"Traces: {spans.tracing.link('projects', path.stem)}")
        _supply_phoenix(settings, path.stem)
        tap.install(partial(sending.policy, models, grouping))
        spans.observe(grouping)
        agno_runs.trace_runs(spans)
        try:
            return script.run(source, command)
        finally:
            grouping.finish()
            recorder.sum_up()
    finally:
        spans.tracing.shutdown()


def _settings(script_folder: Path, course_folder: Path) -> Settings:
    folders = (Path.cwd(), script_folder, course_folder)
    folder = next((folder for folder in folders if (folder / ".env").is_file()), course_folder)
    try:
        settings = load_settings(folder)
    except UsageError:
        if folder == course_folder or os.environ.get("LESSONS_ENV_FILE"):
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
        console.note(note)
    return reach.with_ours_recognised(settings)


def _supply_phoenix(settings: Settings, project: str) -> None:
    """For a script that traces itself, with Phoenix's exporter or with OpenTelemetry's."""
    os.environ.update(reach.phoenix_variables(settings))
    os.environ.setdefault("PHOENIX_PROJECT_NAME", project)
    if not any(name.startswith("OTEL_") for name in os.environ):
        os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{settings.phoenix_url}/v1/traces"
        os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"openinference.project.name={quote(project)}"


@dataclass
class _Recorder:
    engine: Engine
    session: Session
    spans: Spans
    _saved: list[tuple[str, int]] = field(default_factory=list)  # each turn's id, and its calls

    def save(self, watched: WatchedTurn) -> None:
        """A script's turn is known to be over only afterwards, so that is when it is opened."""
        turn = watched.as_open_turn()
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
