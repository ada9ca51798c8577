"""Everything that happens before a lesson's first line and after its last."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
import gc
import os
from pathlib import Path
import sys

from agent_lessons import console, running
from agent_lessons.agno_support import runs
from agent_lessons.chat import interrupts
from agent_lessons.chat.read_ahead import ReadAhead
from agent_lessons.chat.turns import Engine
from agent_lessons.conversation import Conversation
from agent_lessons.debugger.blame.command import CHAT_COMMANDS
from agent_lessons.kit.errors import LessonError
from agent_lessons.lesson import Lesson
from agent_lessons.record import tap
from agent_lessons.record.refusals import TOO_LONG
from agent_lessons.record.session import Session
from agent_lessons.services import endpoint, phoenix
from agent_lessons.services.models import template
from agent_lessons.settings import Api, Settings, checked_name, export, load_settings
from agent_lessons.storage import progress
from agent_lessons.terminal import json_lines, keyboard, signals
from agent_lessons.terminal.arguments import parse_arguments
from agent_lessons.terminal.chat import Chat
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
            conversation = _open(path, api, stores, arguments, stack)
        stack.enter_context(keyboard.restored())
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.freeze()  # the libraries are here to stay, so no collection need look at them again
        gc.set_threshold(5_000)
        running.lessons.append(conversation)
        stack.callback(running.lessons.remove, conversation)
        stack.callback(console.hide_spinner)
        try:
            yield Lesson(conversation, arguments)
        except Exception as error:
            if not _is_phoenixs(error, conversation.settings):
                raise
            raise LessonError(f"Phoenix stopped answering ({error}). Try `lessons up`.") from None
    say_what_is_next(path)
    if conversation.failed:
        sys.exit(1)


def _open(
    path: Path, api: Api, stores: bool, arguments: Namespace, stack: ExitStack
) -> Conversation:
    orders = json_lines.orders_given()
    front = json_lines.JsonLines(orders) if orders else Screen()
    settings = load_settings(path.parent)
    if arguments.user is not None:
        settings = replace(settings, user=checked_name("--user", arguments.user))
    export(settings)
    for note in settings.notes:
        front.remark(note)
    _prepare_libraries()

    chat = Chat(settings, Session(path.stem, settings.user, stored=stores), None)
    chat.more_commands, folder = CHAT_COMMANDS, settings.home / "files"
    if orders:
        chat.session.name = orders.session + chat.session.name
        chat.session.marks.lists_all, folder = True, Path(orders.folder or folder)
    if stores:
        asked_for = _open_store(chat, arguments)
        assert chat.store
        stack.callback(chat.store.close)
    if keyboard.is_person() and (warning := endpoint.avoidable_download(settings, api)):
        console.note(warning, "none")
        if not keyboard.confirm("Download the local model?"):
            raise LessonError("Nothing was downloaded. Put those lines in .env, and run it again.")
    if phoenix.ensure_started(settings):
        console.note("Phoenix is starting in the background. Its links work once it is up.")
    model = endpoint.connect(settings, api)

    def keep_services_up() -> None:
        """Before each turn: the model may have left when idle, and either may be killed."""
        if chat.store:
            chat.store.check_file()
        with suppress(LessonError):  # the turn can go on, and its delivery will say why not
            phoenix.ensure_started(settings)
        if api not in settings.endpoints and endpoint.connect(settings, api) != model:
            raise LessonError("The local model is on a new port. Start the lesson again.")

    def advice(error: str) -> str:
        if error == TOO_LONG and chat.uses_memories:
            return f"{error} If your memories fill it, see /memories, and /forget some."
        return error

    engine = Engine(Tracing(path.stem, settings), chat.log, path, advice=advice)
    stack.callback(engine.tracing.shutdown)
    reader = None
    if api not in settings.endpoints:
        engine.describe = partial(template.described, model)
        reader = ReadAhead(model) if keyboard.is_person() else None
    front.remark(f"Model: {endpoint.describe(settings, api, model)}")
    traces = engine.tracing.link("projects", path.stem)
    if path.stem == "16-evals":  # Phoenix files an experiment's traces under its data set
        traces = f"{settings.phoenix_url}/datasets"
    front.remark(f"Traces: {traces}")
    if chat.store:
        if "--port" not in arguments:  # a server has no session: each request brings its own
            front.remark(chat.greeting(asked_for))
        for warning in chat.store.unfinished():
            console.warn(warning)
        with suppress(LessonError):
            if (other := chat.log.last_file(path.stem, settings.user)) not in ("", str(path)):
                front.remark(f"{other} has the same name, so it shares this file's sessions.")
    if not orders:
        progress.record(settings, path.stem, "ran")
    return Conversation(engine, chat, front, keep_services_up, folder, reader)


def _open_store(chat: Chat, arguments: Namespace) -> str | None:
    """Choose the session. Returns the name that was asked for."""
    from agent_lessons.storage.store import Store

    name = None if arguments.session is None else checked_name("--session", arguments.session)
    chat.store = Store(chat.settings, chat.session.lesson)
    if name or arguments.latest:
        known = chat.store.session_names()
        chat.session.name = name or (known[0] if known else chat.session.name)
        chat.session.marks.resumed = chat.session.name in known
    return name


@contextmanager
def _as_if_first() -> Iterator[None]:
    """An earlier start() pointed the SDKs at its model. That is no setting of the learner's."""
    while _exported and not running.lessons:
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


def _prepare_libraries() -> None:
    tap.install(tap.Recorded.of)
    runs.install()
    if "agno" in sys.modules:
        from agent_lessons.agno_support.logs import take_over_logs

        take_over_logs(console.note)
    if litellm := sys.modules.get("litellm"):  # it prints advice to standard output on any error
        vars(litellm)["suppress_debug_info"] = True
