"""What a failed turn leaves in a history that a lesson keeps as a list."""

import json
from typing import Any

UNKNOWN = "The program stopped during this call. It may or may not have had its effect."


def take_back(history: list[Any], length: int) -> dict[str, bool]:
    """Cut the history back to `length`, but keep the turn as far as its last tool's result.

    Nothing can take a tool back, so the model must know of it. Returns each call that is kept,
    and whether it finished. One that did not is given a result, as no server takes it without.
    """
    added = [_fields(entry) for entry in history[length:]]
    kept = max((n for n, entry in enumerate(added, 1) if _answers(entry)), default=0)
    del history[length + kept :]
    answered = {key for entry in added for key in _answers(entry)}
    calls = {}
    for entry in added[:kept]:
        for call in map(_fields, entry.get("tool_calls") or []):  # as OpenAI writes them
            function = _fields(call["function"])
            calls[f"{function['name']}({function['arguments']})"] = call["id"] in answered
            if call["id"] not in answered:
                history.append({"role": "tool", "tool_call_id": call["id"], "content": UNKNOWN})
        for use in _blocks(entry, "tool_use"):  # as Anthropic does
            calls[f"{use['name']}({json.dumps(use['input'])})"] = use["id"] in answered
            if use["id"] not in answered:
                result = {"type": "tool_result", "tool_use_id": use["id"], "content": UNKNOWN}
                history.append({"role": "user", "content": [result]})
    return calls


def _fields(entry: Any) -> dict[str, Any]:
    """A lesson's list may hold dicts, an SDK's messages, or things of its own, such as text."""
    return entry if isinstance(entry, dict) else getattr(entry, "__dict__", {})


def _answers(message: dict[str, Any]) -> list[str]:
    """The ids of the calls whose results it has."""
    if message.get("role") == "tool":
        return [message.get("tool_call_id", "")]
    return [block["tool_use_id"] for block in _blocks(message, "tool_result")]


def _blocks(message: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    content = message.get("content")
    blocks = map(_fields, content) if isinstance(content, list) else []
    return [block for block in blocks if block.get("type") == kind]
