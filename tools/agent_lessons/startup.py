"""Everything that happens before a lesson's first line and after its last."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
import gc
import os
from pathlib import Path
import sys
from typing import Any

from agent_lessons import console
from agent_lessons.chat import interrupts, recall
from agent_lessons.chat.failures import agno_logged
from agent_lessons.chat.loop import Chat, running
from agent_lessons.chat.turns import Engine
from agent_lessons.kit.errors import LessonError
from agent_lessons.lesson import Lesson, run_command
from agent_lessons.patches import patch
from agent_lessons.record import tap
from agent_lessons.record.record import PLAYED
from agent_lessons.record.session import Session
from agent_lessons.services import endpoint, phoenix
from agent_lessons.services.models import template
from agent_lessons.settings import Api, Settings, checked_name, export, load_settings
from agent_lessons.storage import progress
from agent_lessons.storage.log import TurnLog
from agent_lessons.storage.sessions import session_names
from agent_lessons.terminal import json_lines, keyboard, signals
from agent_lessons.terminal.arguments import parse_arguments
from agent_lessons.terminal.screen import Screen, say_what_is_next
from agent_lessons.tracing.provider import Tracing

_exported: dict[str, tuple[str | None, str]] = {}  # what start() found in a variable, and left


@contextmanager
def start(
    file: str, *, api: Api = "openai", stores: bool = False, flags: Mapping[str, str] | None = None
) -> Iterator[Lesson]:
    """Read the settings, and get a model and Phoenix going. On the way out, deliver the traces.

    `file` is the lesson's own: its name is the Phoenix project, and its docstring is --help.
    `stores` opens the database. `flags` maps the lesson's own flags, such as "--quiet" or
    "--docs DIR", to their help.
    """
    with console.named_errors(), signals.handled(interrupts.interrupt), ExitStack() as stack:
        path = Path(file).resolve()
        arguments = parse_arguments(path, stores, flags or {})
        interrupts.stopping.clear()
        stack.callback(interrupts.in_a_chat.clear)
        with _as_if_first():
            chat = _open(path, api, stores, arguments, stack)
        stack.enter_context(keyboard.restored())
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.freeze()  # the libraries are here to stay, so no collection need look at them again
        gc.set_threshold(5_000)
        running.append(chat)
        stack.callback(running.remove, chat)
        stack.callback(console.hide_spinner)
        try:
            yield Lesson(chat, arguments, api)
        except Exception as error:
            if not _is_phoenixs(error, chat.settings):
                raise
            raise LessonError(f"Phoenix stopped answering ({error}). Try `lessons up`.") from None
    say_what_is_next(path)
    if chat.failed:
        sys.exit(1)


def _open(path: Path, api: Api, stores: bool, arguments: Namespace, stack: ExitStack) -> Chat:
    orders = json_lines.orders_given()
    is_played = os.environ.get(f"{api.upper()}_MODEL_ID") == PLAYED
    front = json_lines.JsonLines(orders) if orders else Screen(is_played)
    settings = load_settings(path.parent)
    if arguments.user is not None:
        settings = replace(settings, user=checked_name("--user", arguments.user))
    export(settings)
    for note in () if is_played else settings.notes:  # `play` overrides .env on purpose
        front.remark(note)
    _prepare_libraries(settings, stores)

    log, session = TurnLog(settings), Session(path.stem, settings.user, stored=stores)
    folder = settings.home / "files"
    if is_played:
        session.name = f"{PLAYED}-{session.name}"
    if orders:
        session.name = orders.session + session.name
        session.marks.lists_all, folder = True, Path(orders.folder or folder)
    db, check_file = _open_database(settings, stack) if stores else (None, lambda: None)
    about_session = list(_choose_session(log, session, arguments, path)) if stores else []
    if keyboard.is_person() and (warning := endpoint.avoidable_download(settings, api)):
        console.note(warning, "none")
        if not keyboard.confirm("Download the local model?"):
            raise LessonError("Nothing was downloaded. Put those lines in .env, and run it again.")
    model = endpoint.connect(settings, api)  # first, so that Phoenix can be told where it is
    if phoenix.ensure_started(settings):
        console.note("Phoenix is starting in the background. Its links work once it is up.")

    def before_each_turn() -> None:
        """The model may have left when idle, and either service may have been killed."""
        check_file()
        with suppress(LessonError):  # the turn can go on, and its delivery will say why not
            phoenix.ensure_started(settings)
        if api not in settings.endpoints and endpoint.connect(settings, api) != model:
            raise LessonError("The local model is on a new port. Start the lesson again.")

    engine = Engine(Tracing(path.stem, settings), log, path)
    stack.callback(engine.tracing.shutdown)
    if api not in settings.endpoints:
        engine.describe = partial(template.described, model)
    front.remark(f"Model: {'you' if is_played else endpoint.describe(settings, api, model)}")
    if not orders:
        progress.record(settings, path.stem, "ran")
    greeting = [f"Traces: {engine.tracing.link('projects', path.stem)}", *about_session]
    return Chat(
        settings, engine, front, session, db, folder, before_each_turn, run_command, greeting
    )


def _open_database(settings: Settings, stack: ExitStack) -> tuple[Any, Callable[[], None]]:
    from agent_lessons.storage import database  # SQLAlchemy takes long to import

    db = database.open_database(settings)
    stack.callback(database.close, db, settings)
    return db, database.file_check(settings)


def _choose_session(log: TurnLog, session: Session, asked: Namespace, path: Path) -> Iterator[str]:
    """Yields what the learner is to be told of it."""
    name = None if asked.session is None else checked_name("--session", asked.session)
    if name or asked.latest:
        known = session_names(log.settings, session.lesson, session.user)
        session.name = name or (known[0] if known else session.name)
        session.marks.resumed = session.name in known
        if name and not session.marks.resumed:
            yield recall.no_such_session(session, known)
    yield recall.greeting(log, session)
    with suppress(LessonError):
        if (other := log.last_file(path.stem, session.user)) not in ("", str(path)):
            yield f"{other} has the same name, so it shares this file's sessions."


@contextmanager
def _as_if_first() -> Iterator[None]:
    """An earlier start() pointed the SDKs at its model. That is no setting of the learner's."""
    while _exported and not running:
        name, (found, left) = _exported.popitem()
        if os.environ.get(name) == left:
            os.environ.pop(name) if found is None else os.environ.update({name: found})
    before = dict(os.environ)
    try:
        yield
    finally:
        for name, value in os.environ.items():
            if before.get(name) != value:
                _exported.setdefault(name, (before.get(name), value))


def _is_phoenixs(error: Exception, settings: Settings) -> bool:
    request = getattr(error, "_request", None)  # httpx's public name raises if there is none
    is_for_phoenix = str(getattr(request, "url", "")).startswith(settings.phoenix_url + "/")
    return is_for_phoenix or type(error).__module__.startswith("phoenix.")


def _prepare_libraries(settings: Settings, stores: bool) -> None:
    tap.install(tap.Recorded.of)
    if stores or "agno" in sys.modules:
        from agent_lessons.kit import agno_log

        agno_log.listen(partial(agno_logged, settings if stores else None, _complain), console.note)
        patch("Agno prints the traceback of an error that it then logs", _unless_agnos)
    if litellm := sys.modules.get("litellm"):  # it prints advice to standard output on any error
        vars(litellm)["suppress_debug_info"] = True


def _unless_agnos(print_exc: Callable[..., None], _: Any, args: Any, options: Any) -> None:
    if not sys._getframe(1).f_globals["__name__"].startswith("agno."):
        print_exc(*args, **options)


def _complain(problem: str) -> None:
    """For an error outside any turn. One that comes before the chat is raised as well."""
    if running:
        running[-1].complain(problem)
