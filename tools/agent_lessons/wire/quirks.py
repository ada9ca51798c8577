"""Options that some models refuse. Each is learnt from one refusal, and then mended."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
import re

from agent_lessons.record.record import Json


@dataclass(frozen=True)
class Quirk:
    words: str  # a pattern that the refusal has
    applies: Callable[[Json], bool]
    change: Callable[[Json], Json]
    mend: str


def _with_reasoning(body: Json) -> Json:
    """For a conversation that began on another model."""
    blank = {"assistant": {"reasoning_content": ""}}
    return body | {"messages": [blank.get(m.get("role"), {}) | m for m in body["messages"]]}


def _without_reasoning(body: Json) -> Json:
    kept = (
        {k: v for k, v in m.items() if not k.startswith("reasoning_")} for m in body["messages"]
    )
    return body | {"messages": list(kept)}


def _with_short_ids(body: Json) -> Json:
    def short(name: str) -> str:
        return name if len(name) == 9 and name.isalnum() else sha256(name.encode()).hexdigest()[:9]

    messages = deepcopy(body["messages"])
    for message in messages:
        for call in message.get("tool_calls") or []:
            call["id"] = short(call["id"])
        if "tool_call_id" in message:
            message["tool_call_id"] = short(message["tool_call_id"])
    return body | {"messages": messages}


_QUIRKS = (
    Quirk(
        "reasoning_effort",
        lambda body: bool(body.get("tools")) and "reasoning_effort" not in body,
        lambda body: {"reasoning_effort": "none"},
        'added reasoning_effort "none", which this model demands with tools',
    ),
    Quirk(
        "tool_choice",
        lambda body: body.get("tool_choice") == "required",
        lambda body: {"tool_choice": "auto"},
        'changed tool_choice to "auto", because this model refuses "required"',
    ),
    Quirk(
        "response_format type|not support.*(json_schema|response.format)",
        lambda body: (body.get("response_format") or {}).get("type") == "json_schema",
        lambda body: {"response_format": {"type": "json_object"}},
        "asked for any JSON, because this model refuses a schema",
    ),
    Quirk(
        "reasoning_content.*passed back",
        lambda body: "messages" in body and _with_reasoning(body) != body,
        _with_reasoning,
        "added an empty reasoning_content to earlier replies, which this model demands",
    ),
    Quirk(
        "reasoning_(content|details).*unsupported|extra_forbidden.*reasoning_(content|details)",
        lambda body: "messages" in body and _without_reasoning(body) != body,
        _without_reasoning,
        "left out another model's reasoning, which this server refuses",
    ),
    Quirk(
        "Tool call id was .* length of 9",
        lambda body: "messages" in body and _with_short_ids(body) != body,
        _with_short_ids,
        "shortened the ids of another model's tool calls, as this server demands",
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
