"""The turn in progress. Agno swallows many errors, so whatever sees one writes it down here."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
import json
import time

from agent_lessons.errors import TurnFailed
from agent_lessons.record.events import Approval, Listener, Words, ignore
from agent_lessons.record.record import Call, Json, Step, StepKind, Turn
from agent_lessons.text import redacted, storable

MAX_TOOL_ROUNDS = 5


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
    max_tool_rounds: int = MAX_TOOL_ROUNDS
    tool_rounds: int = 0
    calls: list[OpenCall] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    pieces: list[str] | None = None  # of the reply; None where a lesson prints it by itself
    calls_before_reply: int | None = None  # a later call, such as a hook's, cannot have written it
    failure: BaseException | None = None
    undo: list[Callable[[], object]] = field(default_factory=list)  # run if the turn fails
    interruption: BaseException | None = None  # asks the program to stop, once the turn is over
    cancel: Callable[[], object] | None = None  # how to stop a turn that is an asyncio task
    running: bool = False  # the lesson's own code has control
    settled: bool = False  # whether it is kept has been decided
    checkpointed: bool = False  # part of it is saved for good, to be resumed from
    runs_to_load: int | None = None  # of the stored session, if the agent sends only a window
    loaded: dict[str, object] = field(default_factory=dict)  # each session's state, when read
    record: Turn = field(init=False)  # set when the turn is over

    def write(self, text: str) -> None:
        self.pieces = [] if self.pieces is None else self.pieces
        self.pieces.append(redacted(storable(text)))
        self.calls_before_reply = len(self.calls)
        self.emit(Words(self.pieces[-1]))

    def step(self, kind: StepKind, label: str, text: str) -> None:
        self.steps.append(step := Step(kind, label, redacted(storable(text))))
        self.emit(step)

    def approve(self, tool: str, arguments: Json) -> bool:
        self.emit(approval := Approval(tool, arguments))
        if not approval.allowed:
            why = " (piped input cannot approve)" if approval.allowed is None else ""
            self.step("tool", "Refused", written_call(tool, arguments) + why)
        return bool(approval.allowed)

    def fail(self, error: BaseException) -> None:
        """Keep the first failure: any later one is its consequence."""
        self.failure = self.failure or error

    def stop_if_failed(self) -> None:
        if self.failure:
            raise TurnFailed("The turn has already failed.")


in_progress: ContextVar[OpenTurn | None] = ContextVar("in_progress", default=None)


def current_turn() -> OpenTurn:
    """Outside a turn, a blank one that nothing reads."""
    return in_progress.get() or OpenTurn()


def written_call(tool: str, arguments: Json) -> str:
    listed = (
        f"{name}={json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in arguments.items()
    )
    return f"{tool}({', '.join(listed)})"
