"""Reads the JSON bodies of three APIs: chat completions, Anthropic's messages, and responses."""

import json
import re
from typing import Any

from agent_lessons.record.record import Call, Json, Message, ToolCall

_PROMPT_FIELDS = ("system", "instructions")
_NO_TEXT = ("thinking", "redacted_thinking", "reasoning", "tool_use")


def list_field(body: Json) -> str:
    return "messages" if "messages" in body else "input"


def entries(body: Json) -> list[Json]:
    """The request's messages, in the order of their numbers. A separate system prompt is first."""
    listed = body[list_field(body)]
    prompts = [{"role": "system", "content": body[key]} for key in _PROMPT_FIELDS if body.get(key)]
    return prompts + ([{"role": "user", "content": listed}] if isinstance(listed, str) else listed)


def with_entries(body: Json, messages: list[Json]) -> Json:
    """The same request, with other messages."""
    changed = dict(body)
    for key in _PROMPT_FIELDS:
        if changed.pop(key, None) and messages and messages[0].get("role") == "system":
            changed[key], messages = messages[0]["content"], messages[1:]
    return changed | {list_field(body): messages}


def text_of(content: Any) -> str:
    """Content is text, or a list of typed parts."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    if content.get("type") in _NO_TEXT:
        return ""
    return text_of(content.get("text", content.get("content", f"[{content.get('type')}]")))


def blocks(entry: Json, kind: str) -> list[Json]:
    content = entry.get("content")
    parts = content if isinstance(content, list) else []
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def is_result(entry: Json) -> bool:
    return entry.get("role") == "tool" or "output" in entry or bool(blocks(entry, "tool_result"))


def is_users(entry: Json) -> bool:
    return entry.get("role") == "user" and not is_result(entry)


def question_in(request: Json, said: str = "") -> int:
    """The number of the message that is being answered, from 1; 0 if the user has none.

    A loop such as ReAct sends its results as the user, so the last one is not always it.
    """
    numbered = enumerate(entries(request), 1)
    lines = {number: message_of(entry).content for number, entry in numbered if is_users(entry)}
    alone = re.compile(rf"^(\w+: )?{re.escape(said)}\s*$", re.MULTILINE)
    exact = [number for number, text in lines.items() if said and alone.search(text)]
    inside = [number for number, text in lines.items() if said in text]
    return max(exact or inside or lines, default=0)


def message_of(entry: Json) -> Message:
    functions = [call.get("function") or {} for call in entry.get("tool_calls") or []]
    functions += blocks(entry, "tool_use") + [entry] * (entry.get("type") == "function_call")
    calls = (
        ToolCall.of(
            str(function.get("name")), as_text(function.get("arguments", function.get("input")))
        )
        for function in functions
    )
    role = entry.get("role") or ("tool" if "output" in entry else "assistant")
    return Message(role, text_of(entry.get("content", entry.get("output"))), tuple(calls))


def as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def call_of(body: Json, url: str) -> Call:
    """A call that has no reply yet."""
    shown_apart = (list_field(body), "tools", *_PROMPT_FIELDS)
    return Call(
        agent="",
        model=str(body.get("model")),
        messages=tuple(map(message_of, entries(body))),
        reply=Message("assistant", ""),
        tools=tuple(json.dumps(tool, ensure_ascii=False) for tool in body.get("tools") or []),
        parameters=json.dumps({key: body[key] for key in body if key not in shown_apart}),
        request=body,
        url=url,
    )


def as_chat_completion(body: Json) -> Json:
    """What a chat template is given, whichever API the request came by."""
    if "messages" in body and not any(key in body for key in _PROMPT_FIELDS):
        is_plain = all(not isinstance(entry.get("content"), list) for entry in body["messages"])
        if is_plain and all("function" in tool for tool in body.get("tools") or []):
            return body
    tools = [tool if "function" in tool else _function(tool) for tool in body.get("tools") or []]
    messages = [message for entry in entries(body) for message in _chat_messages(entry)]
    return {"messages": messages} | ({"tools": tools} if tools else {})


def _function(tool: Json) -> Json:
    schema = tool.get("input_schema", tool.get("parameters", {}))
    named = {"name": tool.get("name"), "description": tool.get("description", "")}
    return {"type": "function", "function": named | {"parameters": schema}}


def _chat_messages(entry: Json) -> list[Json]:
    if results := blocks(entry, "tool_result"):
        return [{"role": "tool", "content": text_of(result)} for result in results]
    message = message_of(entry)
    calls = [call.as_json() for call in message.tool_calls]
    return [{"role": message.role, "content": message.content, "tool_calls": calls}]
