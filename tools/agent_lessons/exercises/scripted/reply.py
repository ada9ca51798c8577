"""One answer in a script, whichever API carries it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
import json
import re
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    calls: Sequence[tuple[str, str]] = ()  # each a tool's name, and its arguments as JSON text
    finish: str | None = "stop"  # None ends a stream with no finish reason
    status: int = 200  # with any other, `text` is the error's message
    usage: bool = True
    blocks: Sequence[Json] | None = None  # Anthropic's content, in place of `text` and `calls`
    raw: str | None = None  # the whole body, exactly
    headers: Mapping[str, str | None] = field(default_factory=dict)  # None leaves one out
    once: bool = False  # a busy server that has recovered by the time of the retry

    @property
    def is_busy(self) -> bool:
        return self.status == 429 or self.status >= 500


def tokens_in(request: Json) -> int:
    """The scripted server counts a word as a token."""
    return len(json.dumps(request["messages"]).split())


def tokens_out(reply: Reply) -> int:
    return len((reply.text or "").split()) + len(reply.calls)


def pieces(text: str) -> list[str]:
    """The text as it is streamed, a word at a time."""
    return re.findall(r"\s*\S+|\s+", text)
