"""A lesson that is running: it reads lines, makes each one a traced turn, and shows the result."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
import sys
import time
from typing import TYPE_CHECKING, Any, TextIO

from agent_lessons import console
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.lesson import commands, display, keyboard
from agent_lessons.lesson.attempt import MAX_TOOL_ROUNDS, Attempt, in_progress
from agent_lessons.lesson.failures import explain
from agent_lessons.lesson.terminal import terminal_reading
from agent_lessons.lesson.tracing import Tracing
from agent_lessons.services import phoenix
from agent_lessons.settings import Api, Settings, make_folder
from agent_lessons.text import redacted, storable
from agent_lessons.turns.from_spans import calls_in
from agent_lessons.turns.marks import Transcript
from agent_lessons.turns.record import Turn
from agent_lessons.turns.why import Abilities
from opentelemetry.trace import StatusCode, format_trace_id

if TYPE_CHECKING:
    from agent_lessons.lesson.session import Session
    from agno.agent import Agent
    from agno.db.base import BaseDb
    from agno.team import Team
    from agno.tools.mcp import MCPTools
    from phoenix.client import Client

CANCELLED = "Cancelled. The turn is not kept."
_CUT_SHORT = {
    "length": "The reply was cut off at the model's length limit. Ask for a shorter one.",
    "max_tokens": "The reply was cut off at max_tokens. Ask for a shorter one, or raise it.",
    "content_filter": "The provider's content filter stopped the reply.",
}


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
        self._transcript = Transcript(resumed=bool(session and session.resumed))
        self._abilities = Abilities()
        self._turns: list[Turn] = []
        self._failed = False
        terminal = terminal_reading(lambda: self._next_line(own_loop=True))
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
        agent: "Agent | Team | Callable[[str], str]",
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
        from agent_lessons.lesson import agno_run

        self._adopt(agent, None)
        with agno_run.plain_ctrl_c():
            for line in self.lines():
                with self._shown_turn(line) as attempt:
                    attempt.max_tool_rounds = max_tool_rounds
                    await agno_run.arun(agent, attempt)

    def connected(self, tools: "MCPTools") -> "AbstractAsyncContextManager[MCPTools]":
        """`async with tools`, except that a server that does not start stops the lesson."""
        from agent_lessons.lesson.mcp_connection import connected

        return connected(tools, make_folder(self._settings.home / "logs") / "mcp-server.log")

    def lines(self) -> Iterator[str]:
        """The learner's lines, until the end of input. Commands and empty lines are left out."""
        return filter(None, iter(lambda: self._next_line(own_loop=False), None))

    def ask(self, agent: "Agent | Team | Callable[[str], str]", line: str) -> Turn:
        """Run one traced turn without showing it. A function may be asked from many threads."""
        finished: list[Turn] = []
        with self._turn(line, finished.append) as attempt:
            self._answer(agent, attempt, shown=False)
        if finished[0].error == CANCELLED:
            raise KeyboardInterrupt
        return finished[0]

    def show(self, turn: Turn) -> None:
        """Show a turn that `ask` ran."""
        display.reply.write("" if turn.error else turn.reply)
        self._report(turn)

    def phoenix(self) -> "Client":
        """Phoenix's own client, once the server answers."""
        phoenix.ensure_ready(self._settings)
        with console.working("Loading Phoenix's client"):
            from phoenix.client import Client

        return Client(base_url=self._settings.phoenix_url, api_key=self._settings.phoenix_key)

    def _stored(self) -> "Session":
        if not self._session:
            raise UsageError("This lesson has no database. Write start(__file__, stores=True).")
        return self._session

    def _start_new_session(self) -> None:
        self._stored().start_anew()
        self._transcript, self._turns = Transcript(), []
        display.remark(self._stored().description())

    def _adopt(self, agent: "Agent | Team | Callable[[str], str]", history: object) -> None:
        if callable(agent):
            self._abilities = Abilities(history=history is not None)
        else:
            from agent_lessons.lesson import agno_run

            self._abilities = agno_run.adopt(agent, self._session)
        if keyboard.is_person():
            display.remark("/sent shows what the model was sent. /help lists the other commands.")

    def _answer(
        self, agent: "Agent | Team | Callable[[str], str]", attempt: Attempt, shown: bool
    ) -> None:
        if callable(agent):
            attempt.reply = storable(agent(attempt.said))
            display.reply.write(attempt.reply if shown else "")
        else:
            from agent_lessons.lesson import agno_run

            agno_run.run(agent, attempt, shown)

    def _next_line(self, own_loop: bool) -> str | None:
        leaving = commands.EXIT_COMMANDS + (() if own_loop else commands.EXIT_WORDS)
        while True:
            try:
                line = keyboard.read_line(editing=not own_loop)
                if line is None or line.lower() in leaving:
                    return None
                if not commands.run_command(self, line):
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
        with self._turn(said, self._report) as attempt:
            yield attempt
        if _was_cancelled(attempt) and not keyboard.is_person():
            raise KeyboardInterrupt  # the rest of the piped lines are not wanted either

    @contextmanager
    def _turn(self, said: str, done: Callable[[Turn], None]) -> Iterator[Attempt]:
        """Trace the block as one turn, catch its failure, and give its record to `done`."""
        attempt, started = Attempt(said), time.monotonic()
        token = in_progress.set(attempt)
        attributes = {"input.value": said, "user.id": self.user_id}
        attributes |= {"session.id": self._session.id} if self._session else {}
        with self._tracing.root(attributes) as (root, spans):
            try:
                yield attempt
            except BrokenPipeError:
                raise
            except (Exception, KeyboardInterrupt) as error:
                attempt.fail(error)
            finally:
                in_progress.reset(token)
            calls = tuple(calls_in(spans))
            last_words = calls[-1].reply.content if calls else ""
            reply = last_words if attempt.reply is None else attempt.reply
            problem = self._problem(attempt, reply)
            root.set_attribute("output.value", reply)
            root.set_status(StatusCode.ERROR if problem else StatusCode.OK, problem or None)
        self._failed |= problem not in ("", CANCELLED)
        cut_short = [_CUT_SHORT[c.finish_reason] for c in calls if c.finish_reason in _CUT_SHORT]
        trace_id = format_trace_id(root.get_span_context().trace_id)
        turn = Turn(
            said=redacted(said),
            reply=redacted(reply),
            calls=calls,
            seconds=time.monotonic() - started,
            trace_id=trace_id,
            link=self._tracing.delivery.api.link("traces", trace_id),
            error=problem,
            notes=tuple(dict.fromkeys(attempt.notes + cut_short)),
        )
        done(turn)

    def _problem(self, attempt: Attempt, reply: str) -> str:
        if not attempt.failure and not reply.strip():
            attempt.fail(LessonError("The model's reply was empty. Try again, in other words."))
        if not attempt.failure:
            return ""
        if _was_cancelled(attempt):
            return CANCELLED
        return redacted(explain(attempt.failure, self._api, self._file))

    def _report(self, turn: Turn) -> None:
        turn = self._transcript.marked(turn)
        if self._turns:  # only the last turn's requests are ever shown again, and they are large
            self._turns[-1] = replace(self._turns[-1], calls=())
        self._turns.append(turn)
        display.show_outcome(turn)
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


def _was_cancelled(attempt: Attempt) -> bool:
    return isinstance(attempt.failure, KeyboardInterrupt | asyncio.CancelledError)
