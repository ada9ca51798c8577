"""Joins the terminal to the engine: it reads lines, opens a turn for each, and shows its events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
import errno
from functools import partial
from pathlib import Path
import sys
from typing import Any

from agent_lessons import console
from agent_lessons.chat import interrupts
from agent_lessons.chat.failures import is_cancellation
from agent_lessons.chat.turns import Engine
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.events import Event, Finished, Listener, Waiting
from agent_lessons.record.marks import Marks
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.record.session import Session
from agent_lessons.settings import Settings
from agent_lessons.terminal import keyboard
from agent_lessons.terminal.json_lines import JsonLines
from agent_lessons.terminal.screen import Screen

running: list["Chat"] = []  # a start() inside another comes last


@dataclass(eq=False)
class Chat:
    settings: Settings
    engine: Engine
    front: Screen | JsonLines
    session: Session
    db: Any  # Agno's, in a lesson that stores
    folder: Path  # for files that tools write
    before_each_turn: Callable[[], None]
    run_command: Callable[["Chat", str], bool]  # says whether the line was one
    greeting: list[str] = field(default_factory=list)  # said once, when the chat begins
    uses_memories: bool = False
    ranking: tuple[str, Sequence[str]] | None = None  # a line, and every passage for it, best first
    failed: bool = False  # then the lesson exits with status 1

    def lines(self, leaving: tuple[str, ...]) -> Iterator[str]:
        return filter(None, iter(partial(self.next_line, leaving, None), None))

    def next_line(self, leaving: tuple[str, ...], prompt: str | None) -> str | None:
        self.greet()
        while keyboard.is_person() or not interrupts.stopping.is_set():
            try:
                interrupts.in_a_chat.clear()
                line = self.front.read_line(prompt)
                if line is None or line.lower() in leaving:
                    return None
                if not self.run_command(self, line):
                    if line:
                        self.before_each_turn()
                    return line
            except LessonError as error:
                self.complain(str(error))
            except KeyboardInterrupt:  # it stops a command, or came just too late for a turn
                if not keyboard.is_person():
                    raise
                interrupts.stopping.clear()
                console.hide_spinner()
        return None

    def greet(self) -> None:
        lines, self.greeting = self.greeting, []
        for line in lines:
            self.front.remark(line)

    @contextmanager
    def turn(self, said: str, emit: Listener | None = None) -> Iterator[OpenTurn]:
        self.greet()
        turn = OpenTurn(said, emit or self.show)
        with self.engine.turn(turn, self.session):
            turn.emit(Waiting())
            yield turn
        if turn.failure and not is_cancellation(turn.failure):
            self.failed = True
        # At a terminal, Ctrl-C ends one turn. On a pipe, the other lines are not wanted either.
        goes_on = isinstance(turn.interruption, KeyboardInterrupt) and keyboard.is_person()
        if turn.interruption and not goes_on:
            raise turn.interruption

    def start_anew(self) -> None:
        old = self.session
        marks = Marks(lists_all=old.marks.lists_all)
        self.session = Session(old.lesson, old.user, stored=old.stored, marks=marks)
        self.session.earlier_ids = old.earlier_ids | {old.id}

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
