"""Asks the local model's server what its chat template makes of a request."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
import re
from typing import Any, Literal

from agent_lessons.kit.errors import LessonError
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json
from agent_lessons.settings import Endpoint
import httpx2

Source = Literal["request", "special", "template"]

_SPECIAL = r"(<\|[^<>\s]*\|>|</?(?:think|tool_call|tool_response|s)>|\[/?INST\]|<\w+_of_turn>)"
_ROLES = ("system", "developer", "user", "assistant", "tool", "model")
_GAP = "\ue000"  # from the private use area, so it is in no template


@dataclass(frozen=True)
class Reading:
    """The one text that the model read, in pieces that say where they came from."""

    pieces: list[tuple[Source, str]]
    tokens: int


def post(server: Endpoint, path: str, body: Json) -> Any:
    """One of llama.cpp's own routes."""
    url, key = server.url.removesuffix("/v1") + path, {"Authorization": f"Bearer {server.key}"}
    try:
        response = httpx2.post(
            url, json=body, headers=key, timeout=900, trust_env=False, verify=False
        )
        return response.raise_for_status().json()
    except httpx2.HTTPError as error:
        raise LessonError(f"The local model failed ({error}). Try `lessons doctor`.") from None


def prompt(server: Endpoint, request: Json) -> str:
    return str(post(server, "/apply-template", bodies.as_chat_completion(request))["prompt"])


def reading(server: Endpoint, call: Call) -> Reading:
    text, fixed = prompt(server, call.request), _skeleton(server, call)
    pieces: list[tuple[Source, str]] = []
    rest = text
    for part in fixed:
        said, found, rest = rest.rpartition(part) if part is fixed[-1] else rest.partition(part)
        pieces += [("request", said), *_pieces(found, call)]
    tokens = post(server, "/tokenize", {"content": text, "add_special": True})["tokens"]
    return Reading([piece for piece in (*pieces, ("request", rest)) if piece[1]], len(tokens))


def described(server: Endpoint, call: Call) -> Call:
    """If the local model answered this call, say so in it, with what its template added."""
    if not call.url.startswith(server.url.removesuffix("/v1") + "/"):
        return call
    call = replace(call, local=True)
    with suppress(LessonError):
        pieces = (piece for part in _skeleton(server, call) for piece in _pieces(part, call))
        words = (" ".join(text.split()) for source, text in pieces if source == "template")
        return replace(call, template_words=" ".join(dict.fromkeys(words)))
    return call


def _skeleton(server: Endpoint, call: Call) -> list[str]:
    """What the template puts before, between and after the messages' own text."""
    request = bodies.as_chat_completion(call.request)
    gaps = [_with_gap(message) for message in request["messages"]]
    parts = re.split(r"\{?" + _GAP, prompt(server, request | {"messages": gaps}))
    return [part for part in parts if part]


def _with_gap(message: Json) -> Json:
    """An opening brace stays, since the template lays out a tool's result by it."""
    if not (content := message.get("content")):
        return message
    return message | {"content": "{" + _GAP if str(content).startswith("{") else _GAP}


def _pieces(fixed: str, call: Call) -> Iterator[tuple[Source, str]]:
    """Roles, schemas and earlier tool calls are the request's own, in the template's layout."""
    tools = bodies.as_chat_completion(call.request).get("tools") or []
    names = {tool["function"]["name"] for tool in tools}
    names |= {made.name for message in call.messages for made in message.tool_calls}
    for index, piece in enumerate(re.split(_SPECIAL, fixed)):
        if index % 2:
            yield "special", piece
            continue
        for line in piece.splitlines(keepends=True):
            is_named = any(f'"{name}"' in line or f"'{name}'" in line for name in names)
            yield "request" if line.strip() in ("", *_ROLES) or is_named else "template", line
