"""Options that some models refuse with tools. Each is learnt from one refusal, and then mended."""

from collections.abc import Callable
from dataclasses import dataclass

from agent_lessons.turns.record import Json


@dataclass(frozen=True)
class Quirk:
    words: str  # in the refusal
    applies: Callable[[Json], bool]
    change: Json
    mend: str


_QUIRKS = (
    Quirk(
        "reasoning_effort",
        lambda body: "reasoning_effort" not in body,
        {"reasoning_effort": "none"},
        'added reasoning_effort "none", which this model demands with tools',
    ),
    Quirk(
        "tool_choice",
        lambda body: body.get("tool_choice") == "required",
        {"tool_choice": "auto"},
        'changed tool_choice to "auto", because this model refuses "required"',
    ),
)
_learnt: set[tuple[object, str]] = set()


def known(model: object, body: Json) -> list[Quirk]:
    return [quirk for quirk in _possible(body) if (model, quirk.words) in _learnt]


def learn(model: object, body: Json, refusal: str) -> bool:
    """Whether the refusal names a new quirk, so that another try is worth making."""
    new = {(model, quirk.words) for quirk in _possible(body) if quirk.words in refusal} - _learnt
    _learnt.update(new)
    return bool(new)


def _possible(body: Json) -> list[Quirk]:
    return [quirk for quirk in _QUIRKS if body.get("tools") and quirk.applies(body)]
