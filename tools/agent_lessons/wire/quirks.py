"""Options that some models refuse. Each is learnt from one refusal, and then mended."""

from collections.abc import Callable
from dataclasses import dataclass
import re

from agent_lessons.turns.record import Json


@dataclass(frozen=True)
class Quirk:
    words: str  # a pattern that the refusal has
    applies: Callable[[Json], bool]
    change: Json
    mend: str


_QUIRKS = (
    Quirk(
        "reasoning_effort",
        lambda body: bool(body.get("tools")) and "reasoning_effort" not in body,
        {"reasoning_effort": "none"},
        'added reasoning_effort "none", which this model demands with tools',
    ),
    Quirk(
        "tool_choice",
        lambda body: body.get("tool_choice") == "required",
        {"tool_choice": "auto"},
        'changed tool_choice to "auto", because this model refuses "required"',
    ),
    Quirk(
        "response_format type|not support.*(json_schema|response.format)",
        lambda body: (body.get("response_format") or {}).get("type") == "json_schema",
        {"response_format": {"type": "json_object"}},
        "asked for any JSON, because this model refuses a schema",
    ),
)
_learnt: set[tuple[object, str]] = set()


def known(model: object, body: Json) -> list[Quirk]:
    return [quirk for quirk in _possible(body) if (model, quirk.words) in _learnt]


def learn(model: object, body: Json, refusal: str) -> bool:
    """Whether the refusal names a new quirk, so that another try is worth making."""
    named = (quirk for quirk in _possible(body) if re.search(quirk.words, refusal))
    new = {(model, quirk.words) for quirk in named} - _learnt
    _learnt.update(new)
    return bool(new)


def _possible(body: Json) -> list[Quirk]:
    return [quirk for quirk in _QUIRKS if quirk.applies(body)]
