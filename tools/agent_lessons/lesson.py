"""What a lesson may ask for."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from pathlib import Path
import sys
from typing import TYPE_CHECKING, Any, TextIO

from agent_lessons import console, running
from agent_lessons.agno_support import runner as agno
from agent_lessons.chat import guards, interrupts
from agent_lessons.chat.failures import explain
from agent_lessons.chat.history import restore_on_failure
from agent_lessons.conversation import Conversation
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.events import Event, Finished, Words
from agent_lessons.record.open_turn import MAX_TOOL_ROUNDS, OpenTurn, current_turn
from agent_lessons.record.record import Step, StepKind, Turn
from agent_lessons.services import phoenix
from agent_lessons.settings import make_folder
from agent_lessons.storage.connection import sqlite_file
from agent_lessons.terminal import commands, keyboard
from agent_lessons.terminal.screen import print_step
from agent_lessons.terminal.streams import terminal_reading

if TYPE_CHECKING:
    from agent_lessons.kit.documents.folder import Folder
    from agent_lessons.storage.store import Store
    from agno.agent import Agent
    from agno.db.base import BaseDb
    from agno.team import Team
    from agno.tools.mcp import MCPTools
    from agno.workflow import Workflow
    from fastapi import FastAPI
    from phoenix.client import Client

    Runner = Agent | Team | Workflow | Callable[[str], str | Iterable[Any]]

_STEP_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(("Tool", "Result", "Observation"), "tool"),
    **dict.fromkeys(("Found", "Passage"), "retrieval"),
    **dict.fromkeys(("Guard", "Blocked"), "guard"),
}


class Lesson:
    """What `start` gives a lesson. Names with an underscore are for this package alone."""

    def __init__(self, conversation: Conversation, arguments: Namespace) -> None:
        self.flags: frozenset[str] = frozenset(arguments.flags)
        self.options: Mapping[str, str] = {
            name: value
            for name, value in vars(arguments).items()
            if name.startswith("-") and value is not None
        }
        self._conversation, self._chat = conversation, conversation.chat
        self._engine, self._settings = conversation.engine, conversation.settings
        self.user_id = self._chat.session.user
        self._names_a_session = bool(vars(arguments).get("session"))
        terminal = terminal_reading(partial(conversation.next_line, commands.EXIT_COMMANDS))
        self.input: TextIO = terminal.input
        self.output: TextIO = terminal.output

    @property
    def db(self) -> "BaseDb":
        """Agno's SqliteDb, or its PostgresDb when LESSONS_DATABASE_URL says so."""
        return self._store().db

    @property
    def db_file(self) -> Path:
        """The course's SQLite file, with its tables made and up to date."""
        self._store()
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
        self._store()
        return self._chat.session.id

    @property
    def folder(self) -> Path:
        """A place in the course's home for files that a tool writes."""
        return make_folder(self._conversation.folder)

    @property
    def dataset_name(self) -> str:
        """A name for a Phoenix data set, by which a reset knows its lesson and its owner."""
        return f"{self._chat.session.lesson}:{self.user_id}"

    @property
    def interactive(self) -> bool:
        """Whether each line waits for the reply to the one before."""
        return self._conversation.front.waits_for_replies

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
        With `read_ahead`, the local model reads the fixed prompt while the first line is typed.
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
        if read_ahead and (reader := self._conversation.reader):
            with reader.rehearsal(self._engine.tracing) as turn:
                restore_on_failure(turn, history)
                agno.answer(agent, turn)
        for typed in self._chat_lines(agent):
            line, runner = guards.masked(typed, mask, agent)
            with self._conversation.turn(line, max_tool_rounds) as turn:
                if line != typed:
                    turn.step("guard", "Masked", line)
                restore_on_failure(turn, history)
                agno.answer(runner, turn)

    async def achat(
        self,
        agent: "Agent | Team",
        *,
        max_tool_rounds: int = MAX_TOOL_ROUNDS,
        read_ahead: bool = False,
    ) -> None:
        """`chat`, for an agent whose tools need an event loop."""
        if read_ahead and (reader := self._conversation.reader):
            with reader.rehearsal(self._engine.tracing) as turn:
                await agno.answer_async(agent, turn)
        for line in self._chat_lines(agent):
            with self._conversation.turn(line, max_tool_rounds) as turn:
                await agno.answer_async(agent, turn)

    def connected(self, tools: "MCPTools") -> "AbstractAsyncContextManager[MCPTools]":
        """`async with tools`, except that a server that does not start stops the lesson."""
        from agent_lessons.agno_support.mcp_connection import connected

        return connected(tools, make_folder(self._settings.home / "logs") / "mcp-server.log")

    def lines(self) -> Iterator[str]:
        """The learner's lines, until the end of input. Commands and empty lines are left out."""
        words = commands.EXIT_WORDS if keyboard.is_person() else ()  # in a file, "bye" is data
        return self._conversation.lines(commands.EXIT_COMMANDS + words)

    def ask(self, agent: "Runner", line: str, *, max_tool_rounds: int = MAX_TOOL_ROUNDS) -> Turn:
        """Run one traced turn without showing it. Many threads may ask at once."""

        def show_own_steps(event: Event) -> None:
            if isinstance(event, Step) and (callable(agent) or event.label == "Refused"):
                self._conversation.show(event)

        if interrupts.stopping.is_set():
            raise KeyboardInterrupt
        self._chat.uses_memories |= agno.uses_memories(agent)
        with self._conversation.turn(line, max_tool_rounds, show_own_steps) as turn:
            agno.answer(agent, turn)
        if turn.interruption:
            raise turn.interruption
        return turn.record

    def show(self, turn: Turn) -> None:
        """Show a turn that `ask` ran."""
        try:
            self._conversation.show(Words("" if turn.error else turn.reply))
            self._conversation.show(Finished(turn))
        except BrokenPipeError:
            interrupts.stopping.set()
            console.discard_output(sys.stdout)
            self._conversation.failed = True  # on another thread, the exception may reach nobody
            raise

    def approve(self, tool: str, arguments: Mapping[str, Any] | None) -> bool:
        """Ask the person at the terminal whether a tool may run. Piped input never approves."""
        turn = current_turn()
        return turn is not None and guards.approved(turn, tool, dict(arguments or {}))

    def documents(self, folder: str | None = None) -> "Folder":
        """A folder of documents or code. With none, the course's travel notes."""
        from agent_lessons.kit.documents.folder import Folder

        return Folder(folder, self._settings)

    def searched(self, passages: Sequence[str]) -> None:
        """Tell /why how this turn ranked every passage, the best first."""
        if turn := current_turn():
            self._chat.ranking = turn.said, passages

    @property
    def server_key(self) -> str:
        """A random key for a server of your own. It stays the same after a restart."""
        from agent_lessons.services.web_server import key_in

        return key_in(self._settings.home)

    def recorded(self, agent: "Agent") -> "Agent":
        """The same agent for AgentOS to serve, with each run as one trace and one saved turn."""
        from agent_lessons.agno_support.served import recorded

        ours = self._conversation
        return recorded(agent, ours.engine, ours.name, ours.keep_services_up, ours.show)

    def serve(self, app: "FastAPI", agent: "Agent", example: str) -> None:
        """Add the chat page, say how to reach the agent, and run uvicorn on loopback."""
        from agent_lessons.services.chat_page import ChatPage
        from agent_lessons.services.web_server import serve

        name, log, store = self._conversation.name, self._engine.log, self._chat.store
        chat = ChatPage(agent, name, self.server_key, log, store)
        whose = {"user": self.user_id}
        if self._names_a_session:
            whose["session"] = self._chat.session.name
        serve(app, chat, self.options.get("--port"), whose, example)

    def phoenix(self) -> "Client":
        """Phoenix's own client, once the server answers."""
        phoenix.ensure_ready(self._settings)
        self._engine.tracing.delivery.api.check_key()
        return phoenix.client(self._settings)

    def _store(self) -> "Store":
        if not self._chat.store:
            raise UsageError("This lesson has no database. Write start(__file__, stores=True).")
        return self._chat.store

    def _chat_lines(self, agent: "Runner") -> Iterator[str]:
        self._chat.uses_memories |= agno.uses_memories(agent)
        if keyboard.is_person():
            self._conversation.front.remark(
                "/sent shows what the model was sent. /help lists other commands."
            )
        for line in self._conversation.lines(commands.EXIT_COMMANDS + commands.EXIT_WORDS):
            if keyboard.is_person():
                interrupts.in_a_chat.set()
            yield line


@contextmanager
def turn(said: str) -> Iterator[None]:
    """Make the block one turn: one trace, a status line after it, and a message if it fails."""
    if lesson := running.lesson():
        with lesson.turn(said):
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
