"""What a lesson may ask for."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from pathlib import Path
import secrets
import sys
from threading import Thread
from typing import TYPE_CHECKING, Any, TextIO

from agent_lessons import console
from agent_lessons.chat import agno_events, commands, guards, interrupts
from agent_lessons.chat.failures import explain
from agent_lessons.chat.loop import Chat, running
from agent_lessons.chat.read_ahead import start_reading, wait_for
from agent_lessons.docstring import DATA
from agent_lessons.kit.agents import arun_to_end, run_to_end
from agent_lessons.kit.errors import UsageError
from agent_lessons.kit.history import take_back
from agent_lessons.record.events import Event, Finished, Words
from agent_lessons.record.marks import Marks
from agent_lessons.record.open_turn import OpenTurn, current_turn
from agent_lessons.record.record import Step, StepKind, Turn
from agent_lessons.record.session import Session, id_parts
from agent_lessons.services import endpoint, phoenix
from agent_lessons.settings import Api, Settings, checked_name, make_folder
from agent_lessons.storage.connection import sqlite_file
from agent_lessons.terminal import keyboard
from agent_lessons.terminal.screen import print_step
from agent_lessons.terminal.streams import terminal_reading
from agent_lessons.text import one_line, storable
from filelock import FileLock

if TYPE_CHECKING:
    from agent_lessons.kit.documents.folder import Documents
    from agno.agent import Agent
    from agno.db.base import BaseDb
    from agno.team import Team
    from agno.tools.mcp import MCPTools
    from agno.workflow import Workflow
    from phoenix.client import Client

    Runner = Agent | Team | Workflow | Callable[[str], str | Iterable[Any]]

MAX_TOOL_ROUNDS = 5
_STEP_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(("Tool", "Result", "Observation"), "tool"),
    **dict.fromkeys(("Found", "Passage"), "retrieval"),
    **dict.fromkeys(("Guard", "Blocked"), "guard"),
}


class Lesson:
    """What `start` gives a lesson. Names with an underscore are for this package alone."""

    def __init__(self, chat: Chat, arguments: Namespace, api: Api) -> None:
        self.flags: frozenset[str] = frozenset(arguments.flags)
        self.options: Mapping[str, str] = {
            name: value
            for name, value in vars(arguments).items()
            if name.startswith("-") and value is not None
        }
        self._chat, self._engine, self._settings, self._api = chat, chat.engine, chat.settings, api
        self.user_id = chat.session.user
        terminal = terminal_reading(partial(chat.next_line, commands.EXIT_COMMANDS))
        self.input: TextIO = terminal.input
        self.output: TextIO = terminal.output

    @property
    def db(self) -> "BaseDb":
        """Agno's SqliteDb, or its PostgresDb when LESSONS_DATABASE_URL says so."""
        self._must_store()
        db: BaseDb = self._chat.db
        return db

    @property
    def db_file(self) -> Path:
        """The course's SQLite file, with its tables made and up to date."""
        self._must_store()
        return sqlite_file(self._settings) or self._settings.home / "lessons.db"

    @property
    def postgres_db(self) -> "BaseDb | None":
        """Agno's PostgresDb, if LESSONS_DATABASE_URL names a PostgreSQL server."""
        return self.db if self._settings.shares_database else None

    @property
    def collector_url(self) -> str:
        """Where an OTLP/HTTP exporter of your own sends spans, on their way to Phoenix."""
        return self._engine.tracing.collector_url()

    @property
    def session_id(self) -> str:
        """It changes at /new."""
        self._must_store()
        return self._chat.session.id

    @property
    def folder(self) -> Path:
        """A place in the course's home for files that a tool writes."""
        return make_folder(self._chat.folder)

    @property
    def dataset_name(self) -> str:
        """A name for a Phoenix data set, by which a reset knows its lesson and its owner."""
        return f"{self._chat.session.lesson}:{self.user_id}"

    @property
    def interactive(self) -> bool:
        """Whether each line waits for the reply to the one before."""
        return self._chat.front.waits_for_replies

    def chat(
        self,
        agent: "Runner",
        *,
        history: list[Any] | None = None,
        max_tool_rounds: int = MAX_TOOL_ROUNDS,
        read_ahead: bool = False,
        mask: Callable[[str], str] = str,
        at_once: int = 1,
    ) -> None:
        """Chat with an Agno agent, team or workflow, or with a function from a line to its reply.

        The function returns the reply, or yields it as text or as Agno's events.
        A failed turn's messages are taken back out of `history`, unless a tool had run.
        With `read_ahead`, the local model reads last time's prompt while the first line is typed.
        `mask` rewrites each line before anything sees it. If it raises, the line is blocked.
        With `at_once`, a stateless job works on that many piped lines together, shown in order.
        """
        if at_once > 1 and not self.interactive:
            with ThreadPoolExecutor(at_once) as workers, ThreadPoolExecutor(1) as printer:
                for typed in self.lines():
                    line, runner = guards.masked(typed, mask, agent)
                    pending = workers.submit(
                        self.ask, runner, line, max_tool_rounds=max_tool_rounds
                    )
                    printer.submit(lambda turn: self.show(turn.result()), pending)
            return
        reading = self._read_ahead() if read_ahead else None
        for typed in self._chat_lines(agent):
            line, runner = guards.masked(typed, mask, agent)
            with self._chat.turn(line) as turn, _taken_back(history, turn):
                if line != typed:
                    turn.step("guard", "Masked", line)
                wait_for(reading)
                self._answer(runner, turn, max_tool_rounds)

    async def achat(
        self,
        agent: "Agent | Team",
        *,
        max_tool_rounds: int = MAX_TOOL_ROUNDS,
        read_ahead: bool = False,
    ) -> None:
        """`chat`, for an agent whose tools need an event loop."""
        reading = self._read_ahead() if read_ahead else None
        for line in self._chat_lines(agent):
            with self._chat.turn(line) as turn:
                wait_for(reading)
                turn.pieces = []
                events = arun_to_end(self._in_this_session(agent), line, self.approve)
                await agno_events.follow_async(events, turn, max_tool_rounds)

    def connected(self, tools: "MCPTools") -> "AbstractAsyncContextManager[MCPTools]":
        """`async with tools`, except that a server that does not start stops the lesson."""
        from agent_lessons.kit.mcp_tools import connected

        return connected(tools, make_folder(self._settings.home / "logs") / "mcp-server.log")

    def lines(self) -> Iterator[str]:
        """The learner's lines, until the end of input. Commands and empty lines are left out."""
        words = commands.EXIT_WORDS if keyboard.is_person() else ()  # in a file, "bye" is data
        return self._chat.lines(commands.EXIT_COMMANDS + words)

    def ask(self, agent: "Runner", line: str, *, max_tool_rounds: int = MAX_TOOL_ROUNDS) -> Turn:
        """Run one traced turn without showing it. Many threads may ask at once."""

        def show_own_steps(event: Event) -> None:
            if isinstance(event, Step) and (callable(agent) or event.label == "Refused"):
                self._chat.show(event)

        if interrupts.stopping.is_set():
            raise KeyboardInterrupt
        self._chat.uses_memories |= agno_events.uses_memories(agent)
        with self._chat.turn(line, show_own_steps) as turn:
            self._answer(agent, turn, max_tool_rounds)
        if turn.interruption:
            raise turn.interruption
        return turn.record

    def show(self, turn: Turn) -> None:
        """Show a turn that `ask` ran."""
        try:
            self._chat.show(Words("" if turn.error else turn.reply))
            self._chat.show(Finished(turn))
        except BrokenPipeError:
            interrupts.stopping.set()
            console.discard_output(sys.stdout)
            self._chat.failed = True  # on another thread, the exception may reach nobody
            raise

    def approve(self, tool: str, arguments: Mapping[str, Any] | None) -> bool:
        """Ask the person at the terminal whether a tool may run. Piped input never approves."""
        turn = current_turn()
        return turn is not None and guards.approved(turn, tool, dict(arguments or {}))

    def documents(self, folder: str | None = None) -> "Documents":
        """A folder of documents or code. With none, the course's travel notes."""
        from agent_lessons.kit.documents.folder import Documents

        path = DATA / "notes" if folder is None else folder
        return Documents(path, self.embedder_settings, self.folder / "indexes", show_step)

    def searched(self, passages: Sequence[str]) -> None:
        """Tell /why how this turn ranked every passage, the best first."""
        if turn := current_turn():
            self._chat.ranking = turn.said, passages

    def embedder_settings(self) -> dict[str, str]:
        """The `base_url`, `api_key` and `model` of a server of vectors. Ours starts if need be."""
        from agent_lessons.services.models.local_model import connect_embedder

        return connect_embedder(self._settings).as_settings()

    def reranker_settings(self) -> dict[str, str]:
        """The same for a server that has a rerank route."""
        from agent_lessons.services.models.local_model import connect_reranker

        return connect_reranker(self._settings).as_settings()

    @property
    def server_key(self) -> str:
        """A random key for a server of your own. It stays the same after a restart."""
        file = make_folder(self._settings.home / "run") / "server.key"
        with FileLock(file.with_suffix(".lock")):  # two workers must agree on it
            file.touch(mode=0o600)
            if not (key := file.read_text(encoding="ascii", errors="ignore").strip()):
                file.write_text(key := secrets.token_hex(16), encoding="ascii")
        return key

    def session_id_of(self, user: str, name: str) -> str:
        """It holds the user's name, so two users who choose one name do not share a session."""
        return self._session_of(user, name).id

    @contextmanager
    def turn(self, said: str, *, user: str, session: str) -> Iterator[OpenTurn]:
        """Make the block one turn of a server's caller. What it raises becomes `turn.error`."""
        theirs, turn = self._session_of(user, session), OpenTurn(storable(said), pieces=[])
        with self._engine.turn(turn, theirs):
            self._chat.before_each_turn()
            yield turn
        self._chat.show(Step("other", theirs.user, one_line(turn.said, 60)))
        self._chat.show(Finished(turn.record))
        if turn.interruption:
            raise turn.interruption

    def phoenix(self) -> "Client":
        """Phoenix's own client, once the server answers."""
        phoenix.ensure_ready(self._settings)
        self._engine.tracing.delivery.api.check_key()
        # Phoenix files an experiment's traces under its data set, and not under our project.
        self._chat.greeting[:1] = [f"Traces: {self._settings.phoenix_url}/datasets"]
        self._chat.greet()
        return phoenix.client(self._settings)

    def _answer(self, runner: Any, turn: OpenTurn, max_tool_rounds: int) -> None:
        turn.pieces = []
        turn.stop_if_failed()
        if callable(runner):
            reply = runner(turn.said)
        else:
            reply = run_to_end(self._in_this_session(runner), turn.said, self.approve)
        agno_events.follow(reply, turn, max_tool_rounds)

    def _in_this_session(self, agent: Any) -> Any:
        """An agent that was given `session_id` follows /new."""
        if agent.session_id in self._chat.session.earlier_ids:
            agent.session_id = self._chat.session.id
        return agent

    def _session_of(self, user: str, given: str) -> Session:
        lesson, user = self._chat.session.lesson, checked_name("user_id", user)
        *owner, name = id_parts(given)  # a caller may give the id that it was sent
        name = checked_name("session_id", name if owner == [lesson, user] else given)
        return Session(lesson, user, name, stored=True, marks=Marks(resumed=True))

    def _must_store(self) -> None:
        if not self._chat.db:
            raise UsageError("This lesson has no database. Write start(__file__, stores=True).")

    def _read_ahead(self) -> Thread | None:
        if self._api in self._settings.endpoints or not keyboard.is_person():
            return None
        model = endpoint.connect(self._settings, self._api)
        return start_reading(model, self._engine.log, self._chat.session)

    def _chat_lines(self, agent: "Runner") -> Iterator[str]:
        self._chat.uses_memories |= agno_events.uses_memories(agent)
        if keyboard.is_person():
            self._chat.greeting += [
                "/sent shows what the model was sent. /help lists other commands."
            ]
        for line in self._chat.lines(commands.EXIT_COMMANDS + commands.EXIT_WORDS):
            if keyboard.is_person():
                interrupts.in_a_chat.set()
            yield line


@contextmanager
def _taken_back(history: list[Any] | None, turn: OpenTurn) -> Iterator[None]:
    length = len(history or ())
    try:
        yield
        turn.stop_if_failed()
        turn.settled = bool("".join(turn.pieces or ()).strip())  # a Ctrl-C is now too late
    finally:
        if history is not None and not turn.settled:
            for call, has_finished in take_back(history, length).items():
                turn.kept = True
                if has_finished:
                    turn.tools_run.append(call)
                else:
                    turn.tools_running[call] = call


def run_command(chat: Chat, line: str) -> bool:
    return commands.run_command(chat, line, _blame)


def _blame(settings: Settings, turn: Turn, text: str) -> None:
    from agent_lessons.debugger.blame.command import in_a_chat  # few chats need it

    in_a_chat(settings, turn, text)


@contextmanager
def turn(said: str) -> Iterator[None]:
    """Make the block one turn: one trace, a status line after it, and a message if it fails."""
    if running:
        with running[-1].turn(said):
            yield
        return
    try:  # the lesson was imported, as a test does, so there is nothing to trace to
        yield
    except Exception as error:
        print(explain(OpenTurn(failure=error)), file=sys.stderr)


def show_step(label: str, text: str) -> None:
    """Show something that happened on the way to the reply, and keep it in the turn's record."""
    kind = _STEP_KINDS.get(label, "other")
    if open_turn := current_turn():
        open_turn.step(kind, label, text)
    else:
        print_step(Step(kind, label, text))
