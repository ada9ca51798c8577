"""The one record of a turn. The line under a reply, /sent, /why and compare all read it."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal["new", "replayed", "dropped"]


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str
    tool_calls: tuple[str, ...] = ()  # each as name(arguments)
    mark: Mark = "new"

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.content, *self.tool_calls)))


@dataclass(frozen=True)
class Call:
    """One request to a model, and its reply."""

    agent: str  # blank where a lesson has no agent span
    model: str
    messages: tuple[Message, ...]
    reply: Message
    dropped: tuple[Message, ...] = ()  # earlier in this conversation, and not in this request
    tools: tuple[str, ...] = ()  # the JSON schemas on offer
    parameters: str = ""
    tokens_in: int | None = None  # None when the server did not say
    tokens_out: int | None = None
    tokens_cached: int | None = None
    seconds: float = 0
    finish_reason: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Turn:
    """One line from the learner, and everything that it set off."""

    said: str
    reply: str
    calls: tuple[Call, ...]
    seconds: float = 0
    trace_id: str = ""
    link: str = ""
    error: str = ""
    notes: tuple[str, ...] = ()

    @property
    def tokens_in(self) -> int | None:
        return _total([call.tokens_in for call in self.calls if not call.failed])

    @property
    def tokens_out(self) -> int | None:
        return _total([call.tokens_out for call in self.calls if not call.failed])

    @property
    def main_calls(self) -> tuple[Call, ...]:
        """The calls of the agent that the learner talks to, without those of its helpers."""
        return tuple(call for call in self.calls if call.agent == self.calls[0].agent)


def _total(counts: list[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and None not in counts else None
