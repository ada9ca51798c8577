"""Tries, with a few tiny requests, each thing that the lessons ask of a model server."""

from collections.abc import Callable
from functools import partial
import json
from typing import Any

from agent_lessons.chat.failures import explain
from agent_lessons.chat.opening import unsaved
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.services.endpoint import client_limits, model_id
from agent_lessons.settings import Api

NEEDS = {
    "stream": "A streamed reply",
    "tools": "A tool call and its result",
    "schema": "A schema",
    "effort": "Thinking off, and then on,",
}
# Our smallest model repeats a call for minutes. One that may think first gets no limit.
_LIMIT = {"max_tokens": 64}
_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}


def probe(api: Api, may_think: bool, is_local: bool) -> dict[str, str]:
    """What does not work, and why. If a plain chat fails, nothing else is tried."""
    if problem := _problem(_anthropic_chat if api == "anthropic" else _chat):
        return {"chat": problem}
    if api != "openai":
        return {}
    tools = partial(_tools, {} if may_think else _LIMIT)
    tries: dict[str, Callable[[], None]] = {"stream": _stream, "tools": tools, "schema": _schema}
    if not is_local:  # our own server takes any effort, and would think for a minute
        tries["effort"] = _efforts
    return {need: problem for need, attempt in tries.items() if (problem := _problem(attempt))}


def _problem(attempt: Callable[[], object]) -> str:
    return explain(unsaved(attempt))


def _user(text: str) -> Any:
    return [{"role": "user", "content": text}]


def _create(messages: Any, **options: Any) -> Any:
    from openai import OpenAI

    client = OpenAI(**client_limits())
    return client.chat.completions.create(model=model_id(), messages=messages, **options)


def _anthropic_chat() -> None:
    from anthropic import Anthropic

    messages = _user("Reply with only: OK")
    Anthropic(**client_limits()).messages.create(
        model=model_id("anthropic"), max_tokens=8, messages=messages
    )


def _chat() -> None:
    _create(_user("Reply with only: OK"))


def _stream() -> None:
    options = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(_create(_user("Reply with only: OK"), **options))
    if not any(choice.delta.content for chunk in chunks for choice in chunk.choices):
        raise TurnFailed("The stream had no words in it.")


def _tools(limit: dict[str, int]) -> None:
    function = {"name": "get_fare", "description": "Get a train fare.", "parameters": _CITY}
    tools = [{"type": "function", "function": function}]
    messages = _user("Call get_fare for Porto, then tell me the fare.")
    reply = _create(messages, tools=tools, **limit).choices[0].message
    if not reply.tool_calls:
        raise TurnFailed("The model was asked to call a tool, and did not.")
    results = [{"role": "tool", "tool_call_id": c.id, "content": "27"} for c in reply.tool_calls]
    _create([*messages, reply, *results], tools=tools, **limit)


def _efforts() -> None:
    for effort in ("none", "low"):
        _create(_user("Reply with only: OK"), reasoning_effort=effort, max_tokens=300)


def _schema() -> None:
    """Like lesson 07's, it has a limit and a field that may be null, which some servers refuse."""
    fields = {
        "city": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "travellers": {"type": "integer", "minimum": 1},
    }
    booking = _CITY | {"properties": fields, "required": list(fields)}
    schema = {"name": "Booking", "schema": booking, "strict": True}
    options = {"response_format": {"type": "json_schema", "json_schema": schema}}
    line = _user("Two of us are in Porto. Give the city and the travellers as JSON.")
    reply = _create(line, **options).choices[0].message
    try:
        json.loads(reply.content)["city"]
    except (ValueError, TypeError, KeyError):
        raise TurnFailed("The reply did not fit the schema.") from None
