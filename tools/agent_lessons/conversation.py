"""Joins the terminal to the engine: it reads lines, opens a turn for each, and shows its events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
import errno
from functools import partial
from pathlib import Path
import sys

from agent_lessons import console
from agent_lessons.chat import interrupts
from agent_lessons.chat.failures import is_cancellation
from agent_lessons.chat.read_ahead import ReadAhead
from agent_lessons.chat.turns import Engine
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.events import Event, Finished, Listener, Waiting
from agent_lessons.record.open_turn import MAX_TOOL_ROUNDS, OpenTurn
from agent_lessons.settings import Settings
from agent_lessons.terminal import commands, keyboard
from agent_lessons.terminal.chat import Chat
from agent_lessons.terminal.json_lines import JsonLines
from agent_lessons.terminal.screen import Screen


@dataclass(eq=False)
class Conversation:
    engine: Engine
    chat: Chat
    front: Screen | JsonLines
    keep_services_up: Callable[[], None]
    folder: Path  # for files that tools write
    reader: ReadAhead | None = None
    failed: bool = False  # then the lesson exits with status 1

    @property
    def name(self) -> str:
        return self.chat.session.lesson

    @property
    def settings(self) -> Settings:
        return self.chat.settings

    def lines(self, leaving: tuple[str, ...]) -> Iterator[str]:
        return filter(None, iter(partial(self.next_line, leaving, None), None))

    def next_line(self, leaving: tuple[str, ...], prompt: str | None) -> str | None:
        while keyboard.is_person() or not interrupts.stopping.is_set():
            try:
                interrupts.in_a_chat.clear()
                line = self.front.read_line(prompt)
                if line is None or line.lower() in leaving:
                    return None
                if not commands.run_command(self.chat, line):
                    if line:
                        self.keep_services_up()
                    return line
            except LessonError as error:
                self.complain(str(error))
            except KeyboardInterrupt:  # it stops a command, or came just too late for a turn
                if not keyboard.is_person():
                    raise
                interrupts.stopping.clear()
                console.hide_spinner()
        return None

    @contextmanager
    def turn(
        self, said: str, max_tool_rounds: int = MAX_TOOL_ROUNDS, emit: Listener | None = None
    ) -> Iterator[OpenTurn]:
        turn = OpenTurn(said, emit or self.show, max_tool_rounds)
        with self.engine.turn(turn, self.chat.session):
            turn.emit(Waiting())
            if self.reader:
                self.reader.wait()
            yield turn
        if turn.failure and not is_cancellation(turn.failure):
            self.failed = True
        # At a terminal, Ctrl-C ends one turn. On a pipe, the other lines are not wanted either.
        goes_on = isinstance(turn.interruption, KeyboardInterrupt) and keyboard.is_person()
        if turn.interruption and not goes_on:
            raise turn.interruption

    def show(self, event: Event) -> None:
        try:
            self.front.show(event)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            console.discard_output(sys.stdout, sys.stderr)  # the terminal has been closed
            raise BrokenPipeError from None
        if isinstance(event, Finished):
            self.engine.tracing.delivery.tell_of_problem()

    def complain(self, problem: str) -> None:
        self.failed = True
        console.complain(problem)
