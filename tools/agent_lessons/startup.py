"""Everything that happens before a lesson's first line and after its last."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
import gc
from pathlib import Path
import sys

from agent_lessons import console
from agent_lessons.errors import LessonError
from agent_lessons.lesson import Lesson
from agent_lessons.services import endpoint, phoenix
from agent_lessons.settings import Api, checked_name, export, load_settings
from agent_lessons.storage import progress
from agent_lessons.terminal import display
from agent_lessons.terminal.arguments import parse_arguments
from agent_lessons.terminal.streams import exit_cleanly_on_signals


@contextmanager
def start(
    file: str, *, api: Api = "openai", stores: bool = False, flags: Mapping[str, str] | None = None
) -> Iterator[Lesson]:
    """Read the settings, and get a model and Phoenix going. On the way out, deliver the traces.

    `file` is the lesson's own: its name is the Phoenix project, and its docstring is --help.
    `stores` opens the database. `flags` maps the lesson's own flags to their help.
    """
    with console.named_errors():
        path = Path(file).resolve()
        arguments = parse_arguments(path, stores, flags or {})
        exit_cleanly_on_signals()
        settings = load_settings(path.parent)
        if arguments.user is not None:
            settings = replace(settings, user=checked_name("--user", arguments.user))
        export(settings)
        for note in settings.notes:
            display.remark(note)
        _quieten_libraries()

        session = None
        if stores:
            from agent_lessons.storage.session import open_session

            session = open_session(settings, path.stem, arguments.session, arguments.latest)
        if phoenix.ensure_started(settings):
            console.note("Phoenix is starting in the background. Its links work once it is up.")
        model = endpoint.connect(settings, api)

        def keep_services_up() -> None:
            """Before each turn: the model may have left when idle, and either may be killed."""
            if session:
                session.check_file()
            with suppress(LessonError):  # the turn can go on, and its delivery will say why not
                phoenix.ensure_started(settings)
            if api not in settings.endpoints and endpoint.connect(settings, api) != model:
                raise LessonError("The local model is on a new port. Start the lesson again.")

        lesson = Lesson(path, settings, api, frozenset(arguments.flags), session, keep_services_up)
        display.remark(f"Model: {endpoint.describe(settings, api, model)}")
        display.remark(f"Traces: {lesson._tracing.delivery.api.link('projects', path.stem)}")
        if session:
            display.remark(session.description())
        if not display.DRIVEN:
            progress.record(settings.home, path.stem, "ran")
        gc.freeze()  # the libraries are here to stay, so no collection need look at them again
        gc.set_threshold(5_000)
        Lesson._running = lesson
        try:
            yield lesson
        except Exception as error:
            if not type(error).__module__.startswith(("httpx", "phoenix")):
                raise
            # Outside a turn, only Phoenix's client makes requests.
            raise LessonError(f"Phoenix stopped answering ({error}). Try `lessons up`.") from None
        finally:
            Lesson._running = None
            console.hide_spinner()
            lesson._tracing.shutdown()
    if lesson._failed:
        sys.exit(1)


def _quieten_libraries() -> None:
    if "agno" in sys.modules:
        from agent_lessons.agno_support.logs import silence_agno

        silence_agno()
    if litellm := sys.modules.get("litellm"):  # it prints advice to standard output on any error
        vars(litellm)["suppress_debug_info"] = True
