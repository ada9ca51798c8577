"""The one record of a turn. The status line, /sent, /why, the log and compare all read it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Mark = Literal["new", "replayed", "dropped"]
StepKind = Literal["tool", "retrieval", "guard", "other"]

PLAYED = "played"  # the model's name, when a person writes its replies


class ToolCall(str):
    """A call that a model asked for. It reads `name(arguments)` in JSON output and in the log."""

    @classmethod
    def of(cls, name: str, arguments: str) -> "ToolCall":
        return cls(f"{name}({arguments})")

    @property
    def name(self) -> str:
        return self.partition("(")[0]

    @property
    def arguments(self) -> str:
        """As the model wrote them, which is not always valid JSON."""
        return self.partition("(")[2].removesuffix(")")

    def as_json(self) -> Json:
        """As the chat completions API has it."""
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Json:
        """So that a turn can be read back from its JSON."""
        return {"type": "function-plain", "function": {"type": "no-info", "function": cls}}


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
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
    request: Json = field(default_factory=dict)  # the body that left the process, less secrets
    url: str = ""
    error: str = ""
    thinking: str = ""
    mends: tuple[str, ...] = ()  # what the provider's dialect changed, out or in
    cut_by_server: bool = False  # the server counted far fewer tokens than it was sent
    older_dropped: int = 0  # how many more messages were dropped than `dropped` lists
    local: bool = False  # answered by the course's own model
    template_words: str = ""  # what that model's chat template added to the messages


@dataclass(frozen=True)
class Step:
    """Something that happened on the way to the reply."""

    kind: StepKind
    label: str
    text: str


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
    steps: tuple[Step, ...] = ()
    reply_call: int | None = None  # which call wrote the reply, from 1; None if that is not known
    time: str = ""
    lesson: str = ""
    user: str = ""
    session: str = ""

    @property
    def tokens_in(self) -> int | None:
        return _total([call.tokens_in for call in self._paid_for])

    @property
    def tokens_out(self) -> int | None:
        return _total([call.tokens_out for call in self._paid_for])

    @property
    def _paid_for(self) -> list[Call]:
        """A call that failed is paid for too, if the server counted it."""
        return [call for call in self.calls if not call.failed or call.tokens_out]

    @property
    def main_calls(self) -> tuple[Call, ...]:
        """The calls of the agent that was asked first, without those of its helpers."""
        return tuple(call for call in self.calls if call.agent == self.calls[0].agent)

    @property
    def played(self) -> bool:
        return any(call.model == PLAYED for call in self.calls)

    def as_json(self) -> Json:
        worked_out = {name: getattr(self, name) for name in ("tokens_in", "tokens_out", "played")}
        return asdict(self) | worked_out


def _total(counts: list[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and None not in counts else None
