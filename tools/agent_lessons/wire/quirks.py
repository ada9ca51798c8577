"""Options that some models refuse. Each is learnt from one refusal, and then mended."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
import json
import re

from agent_lessons.record import bodies
from agent_lessons.record.record import Json


@dataclass(frozen=True)
class Quirk:
    words: str  # a pattern that the refusal has
    applies: Callable[[Json], bool]
    change: Callable[[Json], Json]  # gives the whole new body
    mend: str


def _format(body: Json) -> object:
    return (body.get("response_format") or {}).get("type")


def _told(body: Json, words: str) -> Json:
    """With these words at the end of the system prompt."""
    prompt, *rest = body["messages"]
    if prompt["role"] not in ("system", "developer"):
        return body | {"messages": [{"role": "system", "content": words}, prompt, *rest]}
    prompt = prompt | {"content": f"{bodies.text_of(prompt['content'])}\n\n{words}"}
    return body | {"messages": [prompt, *rest]}


def _with_schema_in_prompt(body: Json) -> Json:
    schema = json.dumps(body["response_format"]["json_schema"].get("schema", {}))
    told = _told(body, f"Reply with only a JSON object that fits this schema:\n{schema}")
    return told | {"response_format": {"type": "json_object"}}


def _with_plain_schema(body: Json) -> Json:
    """Anthropic's own SDK knows which keywords it takes, and moves the rest to descriptions."""
    from anthropic import transform_schema

    named = body["response_format"]["json_schema"]
    try:
        plain = named | {"schema": transform_schema(named["schema"]), "strict": True}
    except (ValueError, KeyError, AssertionError):  # it has no form for a field of any type, say
        return body
    return body | {"response_format": {"type": "json_schema", "json_schema": plain}}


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


def _with_every_turn_answered(body: Json) -> Json:
    """A turn that failed after a tool had run ends in that tool's result."""
    messages: list[Json] = []
    for message in body["messages"]:
        if messages and (messages[-1].get("role"), message.get("role")) == ("tool", "user"):
            messages.append({"role": "assistant", "content": _NO_REPLY})
        messages.append(message)
    return body | {"messages": messages}


_NEWER_NAMES = {"max_tokens": "max_completion_tokens"}
_NO_REPLY = "(This turn ended before I could reply.)"
_NO_FORMAT = r"response_format( type|\.)|not support.*(json_schema|json_object|response.format)"
# The gentlest mend comes first. A later one is tried if the server still refuses.
_QUIRKS = (
    Quirk(
        "reasoning_effort",
        lambda body: bool(body.get("tools")) and "reasoning_effort" not in body,
        lambda body: body | {"reasoning_effort": "none"},
        'added reasoning_effort "none", which this model demands with tools',
    ),
    Quirk(
        "Use 'max_completion_tokens' instead",
        lambda body: "max_tokens" in body,
        lambda body: {_NEWER_NAMES.get(name, name): body[name] for name in body},
        "renamed max_tokens to max_completion_tokens, as this model demands",
    ),
    Quirk(
        "tool_choice",
        lambda body: body.get("tool_choice") == "required",
        lambda body: body | {"tool_choice": "auto"},
        'changed tool_choice to "auto", because this model refuses "required"',
    ),
    Quirk(
        "Tool choice is none, but model called a tool",
        lambda body: "messages" in body and not body.get("tools"),
        lambda body: _told(body, "Make no function call. Write your whole reply as plain text."),
        "added a line to the system prompt, because this model calls tools when it has none",
    ),
    Quirk(
        r"response_format\.json_schema",
        lambda body: _format(body) == "json_schema" and _with_plain_schema(body) != body,
        _with_plain_schema,
        "moved limits such as minimum to the schema's descriptions, as this server demands",
    ),
    Quirk(
        _NO_FORMAT,
        lambda body: _format(body) == "json_schema",
        _with_schema_in_prompt,
        "put the schema in the system prompt, because this model refuses it as response_format",
    ),
    Quirk(
        _NO_FORMAT,
        lambda body: _format(body) == "json_object",
        lambda body: {name: body[name] for name in body if name != "response_format"},
        "left out response_format, because this model refuses json_object",
    ),
    Quirk(
        "Unexpected role 'user' after role 'tool'|roles must alternate",
        lambda body: "messages" in body and _with_every_turn_answered(body) != body,
        _with_every_turn_answered,
        f'put "{_NO_REPLY}" after a tool\'s result, because this server demands a reply there',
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
_learnt: set[tuple[object, Quirk]] = set()


def mended(model: object, body: Json) -> tuple[Json, list[str]]:
    """The body as this model has been found to want it, and what was changed."""
    mends = []
    for quirk in _QUIRKS:
        if (model, quirk) in _learnt and quirk.applies(body):
            body = quirk.change(body)
            mends.append(quirk.mend)
    return body, mends


def learn(model: object, body: Json, refusal: str, made: Sequence[str]) -> bool:
    """Whether another try is worth making: the refusal names a quirk that was not mended.

    `made` are the refused try's mends. A request beside it may have learnt more since it left.
    """
    for quirk in _QUIRKS:
        if quirk.mend in made:
            body = quirk.change(body)
        elif re.search(quirk.words, refusal) and quirk.applies(body):
            _learnt.add((model, quirk))
            return True
    return False
