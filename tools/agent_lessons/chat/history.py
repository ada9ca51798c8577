"""What a failed turn leaves in a history that the lesson keeps as a list."""

from functools import partial
from typing import Any

from agent_lessons.record.open_turn import UNKNOWN, Effect, OpenTurn, written_call
from agent_lessons.record.record import Json, ToolCall


def restore_on_failure(turn: OpenTurn, history: list[Any] | None) -> None:
    if history is not None:
        turn.undo.append(partial(_restore, turn, history, len(history)))


def _restore(turn: OpenTurn, history: list[Any], length: int) -> None:
    """The turn's messages are taken out, except as far as its last tool's result."""
    added = [_fields(entry) for entry in history[length:]]
    kept = max((n for n, entry in enumerate(added, 1) if _answered(entry)), default=0)
    del history[length + kept :]
    answered = {key for entry in added[:kept] for key in _answered(entry)}

    def is_finished(key: str, call: str) -> bool:
        turn.effects.append(Effect(call, finished=key in answered, kept=True))
        return key in answered

    for entry in added[:kept]:
        for call in map(_fields, entry.get("tool_calls") or []):
            function = _fields(call["function"])
            if not is_finished(call["id"], ToolCall.of(function["name"], function["arguments"])):
                history.append({"role": "tool", "tool_call_id": call["id"], "content": UNKNOWN})
        for use in _blocks(entry, "tool_use"):
            if not is_finished(use["id"], written_call(use["name"], use["input"])):
                result = {"type": "tool_result", "tool_use_id": use["id"], "content": UNKNOWN}
                history.append({"role": "user", "content": [result]})


def _fields(entry: Any) -> Json:
    """A lesson's list may hold dicts, an SDK's messages, or things of its own, such as text."""
    return entry if isinstance(entry, dict) else getattr(entry, "__dict__", {})


def _answered(message: Json) -> list[str]:
    """The ids of the calls whose results it has, in OpenAI's form or Anthropic's."""
    if message.get("role") == "tool":
        return [message.get("tool_call_id", "")]
    return [block["tool_use_id"] for block in _blocks(message, "tool_result")]


def _blocks(message: Json, kind: str) -> list[Json]:
    content = message.get("content")
    blocks = map(_fields, content) if isinstance(content, list) else []
    return [block for block in blocks if block.get("type") == kind]
