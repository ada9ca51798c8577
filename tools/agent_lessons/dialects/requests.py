"""Each change to a chat completion's request. Most are made only for a model that has refused."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import pairwise
import json
import re
from typing import Any

from .replies import Json, kept, text_of

_NO_REPLY = "(This turn ended before I could reply.)"
_NO_SIGNATURE = "skip_thought_signature_validator"  # what Gemini takes in place of one
_AGNOS_FLAGS = ("requires_confirmation", "external_execution", "approval_type")
_LIMITS = re.compile(r"(min|max|exclusiveM)\w+|multipleOf|uniqueItems")


@dataclass(frozen=True)
class Quirk:
    words: str  # a pattern in the refusal that calls for it. With none, it is always made.
    change: Callable[[Json], object]  # changes the body in place, if there is anything to change
    name: str


def adapted(body: Json, learnt: Collection[Quirk]) -> tuple[Json, list[str]]:
    """A copy of the body with these quirks, and the names of those that changed it."""
    names, changed = [], _copy(body)
    for quirk in _QUIRKS:
        if not quirk.words or quirk in learnt:
            quirk.change(changed)
            if changed != body:
                names.append(quirk.name)
                body = _copy(changed)
    return body, names


def called_for(refusal: str, body: Json, learnt: Collection[Quirk]) -> Quirk | None:
    """The gentlest quirk that the refusal speaks of, and that would change what was sent."""
    sent, _ = adapted(body, learnt)
    for quirk in _QUIRKS:
        if re.search(quirk.words, refusal) and adapted(body, {*learnt, quirk})[0] != sent:
            return quirk
    return None


def _copy(body: Json) -> Json:
    return dict(json.loads(json.dumps(body)))


def _calls(*messages: Json) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls") or []]


def _rename_ids(body: Json, new_id: Callable[[str], str]) -> None:
    for part in (*body["messages"], *_calls(*body["messages"])):
        name = "tool_call_id" if "role" in part else "id"
        if part.get(name):
            part[name] = new_id(part[name])


def _system_role(body: Json) -> None:
    for message in body["messages"]:
        if message.get("role") == "developer":
            message["role"] = "system"


def _no_flags(body: Json) -> None:
    for tool in body.get("tools") or []:
        for flag in _AGNOS_FLAGS:
            tool.get("function", {}).pop(flag, None)


def _sound_calls(body: Json) -> None:
    """The result that follows a broken call says what was wrong with it."""
    for function in (call["function"] for call in _calls(*body["messages"]) if "function" in call):
        function["name"] = re.sub("[^A-Za-z0-9_-]", "_", function.get("name") or "_")
        try:
            is_object = isinstance(json.loads(function.get("arguments")), dict)
        except (ValueError, TypeError):
            is_object = False
        if not is_object:
            function["arguments"] = "{}"


def _no_empty_replies(body: Json) -> None:
    empty = [{"role": "assistant", "content": nothing} for nothing in ("", None)]
    body["messages"] = [message for message in body["messages"] if message not in empty]


def _reasoning_back(body: Json) -> None:
    ids = {}
    for message in body["messages"]:
        for call in _calls(message):
            if found := kept.get(new_id := call.get("id", "")):
                call.update(found[0])
                message.update(found[1])
                ids[new_id] = call["id"]
    _rename_ids(body, lambda known_as: ids.get(known_as, known_as))


def _blank_reasoning(body: Json) -> None:
    for message in body["messages"]:
        if message.get("role") == "assistant":
            message.setdefault("reasoning_content", "")


def _blank_signatures(body: Json) -> None:
    for message in body["messages"]:
        for first in _calls(message)[:1]:
            first.setdefault("extra_content", {"google": {"thought_signature": _NO_SIGNATURE}})


def _blank_details(body: Json) -> None:
    blank = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "data": _NO_SIGNATURE}
    for message in body["messages"]:
        for first in _calls(message)[:1]:
            message.setdefault("reasoning_details", [blank | {"id": first["id"], "index": 0}])


def _no_reasoning(body: Json) -> None:
    for part in (*body["messages"], *_calls(*body["messages"])):
        for name in ("reasoning_content", "reasoning_details", "extra_content"):
            part.pop(name, None)


def _short_id(name: str) -> str:
    return name if len(name) == 9 and name.isalnum() else sha256(name.encode()).hexdigest()[:9]


def _every_turn_answered(body: Json) -> None:
    messages = body["messages"][:1]
    for before, message in pairwise(body["messages"]):
        if (before.get("role"), message.get("role")) == ("tool", "user"):
            messages.append({"role": "assistant", "content": _NO_REPLY})
        messages.append(message)
    body["messages"] = messages


def _swap(option: str, refused: tuple[str, ...], taken: str, body: Json) -> None:
    if body.get(option) in refused:
        body[option] = taken


def _no_effort_with_tools(body: Json) -> None:
    if body.get("tools"):
        body.setdefault("reasoning_effort", "none")


def _newer_limit(body: Json) -> None:
    if "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")


def _tell(body: Json, words: str) -> None:
    """Put these words at the end of the system prompt."""
    first = body["messages"][0]
    if first["role"] != "system":
        body["messages"].insert(0, {"role": "system", "content": words})
    elif words not in text_of(first["content"]):
        first["content"] = f"{text_of(first['content'])}\n\n{words}"


def _no_calls(body: Json) -> None:
    if not body.get("tools"):
        _tell(body, "Make no function call. Write your whole reply as plain text.")


def _plain_schema(body: Json) -> None:
    def make_plain(schema: Any) -> None:
        if limits := [f"{key}: {schema.pop(key)}" for key in list(schema) if _LIMITS.match(key)]:
            schema["description"] = f"{schema.get('description', '')} ({', '.join(limits)})".strip()
        if "properties" in schema:
            schema["additionalProperties"] = False
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        for part in (*inner, *schema.get("anyOf", []), schema.get("items")):
            if isinstance(part, dict):
                make_plain(part)

    if named := (body.get("response_format") or {}).get("json_schema"):
        make_plain(named.get("schema", {}))
        named["strict"] = True


def _schema_in_prompt(body: Json) -> None:
    if named := (body.get("response_format") or {}).get("json_schema"):
        schema = json.dumps(named.get("schema", {}))
        _tell(body, f"Reply with only a JSON object that fits this schema:\n{schema}")
        body["response_format"] = {"type": "json_object"}


def _no_format(body: Json) -> None:
    if body.get("response_format") == {"type": "json_object"}:
        del body["response_format"]


_NO_FORMAT = r"response_format( type|\.)|not support.*(json_schema|json_object|response.format)"
_OTHERS = "(reasoning_content|reasoning_details|extra_content)"
_LOST = "for what another process or model was given"
_QUIRKS = (
    Quirk("", _system_role, 'renamed the role "developer" to "system", which every server knows'),
    Quirk("", _no_flags, "left Agno's own flags, such as requires_confirmation, out of the tools"),
    Quirk("", _sound_calls, "made a broken tool call well-formed, or servers would refuse it"),
    Quirk("", _no_empty_replies, "left out an empty reply, which servers refuse"),
    Quirk("", _reasoning_back, "sent a tool call back with its own id, reasoning or signature"),
    Quirk("reasoning_content.*passed back", _blank_reasoning, f"sent blank reasoning {_LOST}"),
    Quirk("thought_signature", _blank_signatures, f"sent a stand-in signature {_LOST}"),
    Quirk("reasoning details|thought_signature", _blank_details, f"sent stand-in details {_LOST}"),
    Quirk(
        f"{_OTHERS}.*unsupported|extra_forbidden.*{_OTHERS}",
        _no_reasoning,
        "left out earlier reasoning, which this server refuses",
    ),
    Quirk(
        "Tool call id was .* length of 9",
        partial(_rename_ids, new_id=_short_id),
        "shortened the ids of tool calls, as this server demands",
    ),
    Quirk(
        "Unexpected role 'user' after role 'tool'|roles must alternate",
        _every_turn_answered,
        f'put "{_NO_REPLY}" after a tool\'s result, because this server demands a reply there',
    ),
    Quirk(
        "reasoning_effort",
        partial(_swap, "reasoning_effort", ("none", "minimal"), "low"),
        'raised reasoning_effort to "low", because this model refuses less',
    ),
    Quirk(
        "reasoning_effort",
        partial(_swap, "reasoning_effort", ("low", "medium"), "high"),
        'raised reasoning_effort to "high", because this model refuses to think less',
    ),
    Quirk(
        "reasoning_effort",
        _no_effort_with_tools,
        'added reasoning_effort "none", which this model demands with tools',
    ),
    Quirk(
        "Use 'max_completion_tokens' instead",
        _newer_limit,
        "renamed max_tokens to max_completion_tokens, as this model demands",
    ),
    Quirk(
        "tool_choice",
        partial(_swap, "tool_choice", ("required",), "auto"),
        'changed tool_choice to "auto", because this model refuses "required"',
    ),
    Quirk(
        "Tool choice is none, but model called a tool",
        _no_calls,
        "added a line to the system prompt, because this model calls tools when it has none",
    ),
    Quirk(
        r"response_format\.json_schema",
        _plain_schema,
        "moved limits such as minimum to the schema's descriptions, as this server demands",
    ),
    Quirk(
        _NO_FORMAT,
        _schema_in_prompt,
        "put the schema in the system prompt, because this model refuses it as response_format",
    ),
    Quirk(_NO_FORMAT, _no_format, "left out response_format, because this model refuses it"),
)
