"""The turn in progress. Agno swallows many errors, so whatever sees one writes it down here."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
import json
import time

from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record.events import Listener, Words, ignore
from agent_lessons.record.record import Call, Json, Step, StepKind, Turn
from agent_lessons.text import redacted, storable

ALREADY_FAILED = "The turn has already failed."


class AlreadyFailed(TurnFailed):
    """It only stops work that is still going on. The cause is the turn's `failure`."""


@dataclass
class OpenCall:
    """A request that has left. `call` is replaced when its answer has come."""

    call: Call
    span_id: int
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None


@dataclass
class OpenTurn:
    said: str = ""
    emit: Listener = ignore
    watched: bool = False  # it is a script's own, so nothing in it is mended or judged
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None  # set only for a turn that is recorded after the event

    # What has happened so far.
    calls: list[OpenCall] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    tools_run: list[str] = field(default_factory=list)  # a failure takes none of these back
    tools_running: dict[str, str] = field(default_factory=dict)  # by the call's id
    run_id: str = ""  # Agno's
    link: str = ""  # to its trace
    notes: list[str] = field(default_factory=list)
    pieces: list[str] | None = None  # of the reply; None where a lesson prints it by itself
    calls_before_reply: int | None = None  # a later call, such as a hook's, cannot have written it

    # How it ends.
    failure: BaseException | None = None
    swallowed: BaseException | None = None  # Agno caught it, and may have returned it as the reply
    kept: bool = False  # it has failed, and some or all of it is in the history all the same
    interruption: BaseException | None = None  # asks the program to stop, once the turn is over
    cancel: Callable[[], object] | None = None  # how to stop a turn that is an asyncio task
    running: bool = False  # the lesson's own code has control
    settled: bool = False  # whether it has failed has been decided
    record: Turn = field(init=False)  # set when the turn is over

    @property
    def error(self) -> str:
        return self.record.error

    def write(self, text: str) -> None:
        self.pieces = [] if self.pieces is None else self.pieces
        self.pieces.append(redacted(storable(text)))
        self.calls_before_reply = len(self.calls)
        self.emit(Words(self.pieces[-1]))

    def step(self, kind: StepKind, label: str, text: str) -> None:
        self.steps.append(step := Step(kind, label, redacted(storable(text))))
        self.emit(step)

    def fail(self, error: BaseException) -> None:
        """Keep the first failure: any later one is its consequence."""
        self.failure = self.failure or error

    def stop_if_failed(self) -> None:
        if self.failure:
            raise AlreadyFailed(ALREADY_FAILED)


in_progress: ContextVar[OpenTurn | None] = ContextVar("in_progress", default=None)


def current_turn() -> OpenTurn | None:
    """None outside a turn, and on a thread that has outlived the turn that started it."""
    turn = in_progress.get()
    return turn if turn and not turn.settled else None


def written_call(tool: str, arguments: Json) -> str:
    listed = (
        f"{name}={json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in arguments.items()
    )
    return f"{tool}({', '.join(listed)})"
