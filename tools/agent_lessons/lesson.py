"""A lesson that is running: it reads lines, makes each one a traced turn, and shows the result."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from pathlib import Path
import sys
from typing import TYPE_CHECKING, Any, TextIO

from agent_lessons import console
from agent_lessons.engine.failures import explain
from agent_lessons.engine.traced_turn import traced_turn
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.services import phoenix
from agent_lessons.settings import Api, Settings, make_folder
from agent_lessons.terminal import commands, display, keyboard
from agent_lessons.terminal.conversation import Conversation
from agent_lessons.terminal.streams import terminal_reading
from agent_lessons.text import redacted, storable
from agent_lessons.tracing.provider import Tracing
from agent_lessons.turns.attempt import MAX_TOOL_ROUNDS, Attempt
from agent_lessons.turns.record import Turn
from agent_lessons.turns.why import Abilities

if TYPE_CHECKING:
    from agent_lessons.storage.session import Session
    from agno.agent import Agent
    from agno.db.base import BaseDb
    from agno.team import Team
    from agno.tools.mcp import MCPTools
    from phoenix.client import Client

    Answerer = Agent | Team | Callable[[str], str]


class Lesson:
    """What `start` gives a lesson. Names with an underscore are for this package alone."""

    _running: "Lesson | None" = None

    def __init__(
        self,
        file: Path,
        settings: Settings,
        api: Api,
        flags: frozenset[str],
        session: "Session | None",
        keep_services_up: Callable[[], None],
    ) -> None:
        self.flags = flags
        self.user_id = settings.user
        self._file, self._settings, self._api, self._session = file, settings, api, session
        self._keep_services_up = keep_services_up
        self._tracing = Tracing(file.stem, settings)
        self._chat = Conversation(file, session)
        self._failed = False
        terminal = terminal_reading(self._readline)
        self.input: TextIO = terminal.input
        self.output: TextIO = terminal.output

    @property
    def db(self) -> "BaseDb":
        """Agno's SqliteDb, or its PostgresDb when LESSONS_DATABASE_URL says so."""
        return self._stored().db

    @property
    def session_id(self) -> str:
        return self._stored().id

    @property
    def folder(self) -> Path:
        """A place in the course's home for files that a tool writes."""
        return make_folder(self._settings.home / "files")

    @property
    def dataset_name(self) -> str:
        """A name for a Phoenix data set, by which a reset knows its lesson and its owner."""
        return f"{self._file.stem}:{self.user_id}"

    @property
    def interactive(self) -> bool:
        """Whether each line waits for the reply to the one before."""
        return keyboard.is_person() or display.DRIVEN

    def chat(
        self,
        agent: "Answerer",
        *,
        history: list[Any] | None = None,
        max_tool_rounds: int = MAX_TOOL_ROUNDS,
    ) -> None:
        """Chat with an Agno agent or team, or with any function from a line to its reply.

        A failed turn's messages are taken back out of `history`.
        """
        self._adopt(agent, history)
        for line in self.lines():
            length = len(history or ())
            with self._shown_turn(line) as attempt:
                attempt.max_tool_rounds = max_tool_rounds
                self._answer(agent, attempt, shown=True)
            if history and attempt.failure:
                del history[length:]

    async def achat(self, agent: "Agent | Team", *, max_tool_rounds: int = MAX_TOOL_ROUNDS) -> None:
        """`chat`, for an agent whose tools need an event loop."""
        from agent_lessons.agno_support import runner as agno_run

        self._adopt(agent, None)
        with agno_run.plain_ctrl_c():
            for line in self.lines():
                with self._shown_turn(line) as attempt:
                    attempt.max_tool_rounds = max_tool_rounds
                    await agno_run.arun(agent, attempt)

    def connected(self, tools: "MCPTools") -> "AbstractAsyncContextManager[MCPTools]":
        """`async with tools`, except that a server that does not start stops the lesson."""
        from agent_lessons.agno_support.mcp_connection import connected

        return connected(tools, make_folder(self._settings.home / "logs") / "mcp-server.log")

    def lines(self) -> Iterator[str]:
        """The learner's lines, until the end of input. Commands and empty lines are left out."""
        return filter(None, iter(lambda: self._next_line(own_loop=False), None))

    def ask(self, agent: "Answerer", line: str) -> Turn:
        """Run one traced turn without showing it. A function may be asked from many threads."""
        with self._turn(line) as attempt:
            self._answer(agent, attempt, shown=False)
        if attempt.cancelled:
            raise KeyboardInterrupt
        return attempt.record

    def show(self, turn: Turn) -> None:
        """Show a turn that `ask` ran."""
        display.reply.write("" if turn.error else turn.reply)
        self._report(turn)

    def phoenix(self) -> "Client":
        """Phoenix's own client, once the server answers."""
        phoenix.ensure_ready(self._settings)
        self._tracing.delivery.api.check_key()
        with console.working("Loading Phoenix's client"):
            from phoenix.client import Client

        return Client(base_url=self._settings.phoenix_url, api_key=self._settings.phoenix_key)

    def _stored(self) -> "Session":
        if not self._session:
            raise UsageError("This lesson has no database. Write start(__file__, stores=True).")
        return self._session

    def _adopt(self, agent: "Answerer", history: object) -> None:
        if callable(agent):
            self._chat.abilities = Abilities(history=history is not None)
        else:
            from agent_lessons.agno_support import runner as agno_run

            self._chat.abilities = agno_run.adopt(agent, self._session)
        if keyboard.is_person():
            display.remark("/sent shows what the model was sent. /help lists the other commands.")

    def _answer(self, agent: "Answerer", attempt: Attempt, shown: bool) -> None:
        if callable(agent):
            attempt.reply = storable(agent(attempt.said))
            display.reply.write(attempt.reply if shown else "")
        else:
            from agent_lessons.agno_support import runner as agno_run

            agno_run.run(agent, attempt, shown)

    def _readline(self) -> str:
        line = self._next_line(own_loop=True)
        return "" if line is None else f"{line}\n"

    def _next_line(self, own_loop: bool) -> str | None:
        leaving = commands.EXIT_COMMANDS + (() if own_loop else commands.EXIT_WORDS)
        while True:
            try:
                line = keyboard.read_line(editing=not own_loop)
                if line is None or line.lower() in leaving:
                    return None
                if not commands.run_command(self._chat, line):
                    if line:
                        self._keep_services_up()
                    return line
            except LessonError as error:
                self._failed = True
                console.complain(str(error))
            if own_loop and keyboard.is_person():
                self.output.write("User> ")

    @contextmanager
    def _shown_turn(self, said: str) -> Iterator[Attempt]:
        display.show_waiting()
        with self._turn(said) as attempt:
            yield attempt
        self._report(attempt.record)
        if attempt.cancelled and not keyboard.is_person():
            raise KeyboardInterrupt  # the rest of the piped lines are not wanted either

    @contextmanager
    def _turn(self, said: str) -> Iterator[Attempt]:
        attempt, owner = Attempt(said), {"user.id": self.user_id}
        owner |= {"session.id": self._session.id} if self._session else {}
        explained = partial(explain, api=self._api, lesson_file=self._file)
        with traced_turn(attempt, self._tracing, owner, explained):
            yield attempt
        if attempt.failure and not attempt.cancelled:
            self._failed = True

    def _report(self, turn: Turn) -> None:
        display.show_outcome(self._chat.add(turn))
        self._tracing.delivery.tell_of_problem()


@contextmanager
def turn(said: str) -> Iterator[None]:
    """Make the block one turn: one trace, a line of counts after it, and a message if it fails."""
    if Lesson._running:
        with Lesson._running._shown_turn(said):
            yield
        return
    try:  # the lesson was imported, as a test does, so there is nothing to trace to
        yield
    except Exception as error:
        print(redacted(explain(error)), file=sys.stderr)
