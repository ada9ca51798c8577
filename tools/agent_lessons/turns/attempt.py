"""The turn in progress. Agno swallows many errors, so whatever sees one writes it down here."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from agent_lessons.errors import TurnFailed
from agent_lessons.turns.record import Turn

MAX_TOOL_ROUNDS = 5


@dataclass
class Attempt:
    said: str = ""
    reply: str | None = None
    failure: BaseException | None = None
    notes: list[str] = field(default_factory=list)
    tool_rounds: int = 0
    max_tool_rounds: int = MAX_TOOL_ROUNDS
    record: Turn = field(init=False)  # set when the turn is over

    @property
    def cancelled(self) -> bool:
        return isinstance(self.failure, KeyboardInterrupt)

    def fail(self, error: BaseException) -> None:
        """Keep the first failure: any later one is its consequence."""
        self.failure = self.failure or error

    def stop_if_failed(self) -> None:
        if self.failure:
            raise TurnFailed("The turn has already failed.")


in_progress: ContextVar[Attempt] = ContextVar("in_progress")


def current_attempt() -> Attempt:
    """Outside a turn, a blank attempt that nothing reads."""
    return in_progress.get(None) or Attempt()
