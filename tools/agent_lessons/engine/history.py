"""What a failed turn leaves in a history that the lesson keeps as a list."""

from functools import partial
from typing import Any

from agent_lessons.record.open_turn import UNKNOWN, Effect, OpenTurn


def restore_on_failure(turn: OpenTurn, history: list[Any] | None) -> None:
    if history is not None:
        turn.undo.append(partial(_restore, turn, history, len(history)))


def _restore(turn: OpenTurn, history: list[Any], length: int) -> None:
    """The turn's messages are taken out, except as far as its last tool's result."""
    added = [entry if isinstance(entry, dict) else dict(entry) for entry in history[length:]]
    results = [n for n, entry in enumerate(added, 1) if entry.get("role") == "tool"]
    kept = added[: max(results, default=0)]
    del history[length + len(kept) :]
    answered = {entry.get("tool_call_id") for entry in kept}
    for entry in kept:
        for call in map(dict, entry.get("tool_calls") or []):
            function = dict(call["function"])
            effect = Effect(f"{function['name']}({function['arguments']})", kept=True)
            effect.finished = call["id"] in answered
            turn.effects.append(effect)
            if not effect.finished:
                history.append({"role": "tool", "tool_call_id": call["id"], "content": UNKNOWN})
