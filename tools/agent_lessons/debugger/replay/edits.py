"""Changes the messages of a saved request, in whichever API's shape it has."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
import json
import re
from typing import Any

from agent_lessons.record import bodies
from agent_lessons.record.record import Json

Slot = tuple[Json, str]  # an object, and its key that holds a text


def text_slots(entry: Json) -> list[Slot]:
    """Every place in a message that holds text. Content may be one text, or blocks in blocks."""
    return list(_slots(entry, "output" if "output" in entry else "content"))


def _slots(holder: Json, key: str) -> Iterator[Slot]:
    value = holder.get(key)
    if isinstance(value, str):
        yield holder, key
    elif isinstance(value, list):
        for block in value:
            if isinstance(block, dict):
                yield from _slots(block, "text" if "text" in block else "content")


def reworded(entry: Json, text: str) -> Json:
    """The message with other text. Its tool calls, and the ids that its results carry, stay."""
    entry = deepcopy(entry)
    if results := bodies.blocks(entry, "tool_result"):
        for result in results:
            result["content"] = text
    elif slots := text_slots(entry):
        for number, (holder, key) in enumerate(slots):
            holder[key] = "" if number else text
    elif isinstance(entry.get("content"), list):
        entry["content"].insert(0, {"type": "text", "text": text})
    else:
        entry["content"] = text
    return tidied(entry)


def replaced(entry: Json, old: str, new: str) -> Json:
    """The message with other words, in its text and in the arguments of its tool calls."""
    entry = deepcopy(entry)
    for holder, key in text_slots(entry):
        holder[key] = holder[key].replace(old, new)
    for block in bodies.blocks(entry, "tool_use"):
        block["input"] = _in_values(block.get("input"), old, new)
    for call in [entry, *(call.get("function") or {} for call in entry.get("tool_calls") or [])]:
        with suppress(KeyError, TypeError, ValueError):
            arguments = json.loads(call["arguments"])
            if (others := _in_values(arguments, old, new)) != arguments:
                call["arguments"] = json.dumps(others, ensure_ascii=False)
    return entry


def _in_values(value: Any, old: str, new: str) -> Any:
    match value:
        case dict():
            return {key: _in_values(inner, old, new) for key, inner in value.items()}
        case list():
            return [_in_values(inner, old, new) for inner in value]
        case str():
            return value.replace(old, new)
        case int() | float() if str(value) == old:
            return json.loads(new) if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", new) else new
    return value


def redescribed(value: Any, old: str, new: str, is_prose: bool = False) -> Any:
    """Other words in the descriptions of tools and schemas. Names and types stay as they are."""
    match value:
        case dict():
            return {k: redescribed(v, old, new, k == "description") for k, v in value.items()}
        case list():
            return [redescribed(inner, old, new) for inner in value]
        case str() if is_prose:
            return value.replace(old, new)
    return value


def tidied(entry: Json) -> Json:
    """Anthropic refuses a block of text that is empty."""
    if not isinstance(entry.get("content"), list):
        return entry
    kept = [b for b in entry["content"] if not isinstance(b, dict) or b.get("text") != ""]
    return entry | {"content": kept}


def tool_exchange(entries: list[Json], index: int) -> range:
    """The tool calls and results that this message belongs with. No API takes only some of them."""

    def asks(at: int) -> bool:
        return bool(bodies.message_of(entries[at]).tool_calls)

    start = index
    while start > 0 and bodies.is_result(entries[start]):
        start -= 1
    if not asks(start):
        return range(index, index + 1)
    while start > 0 and asks(start - 1):  # the responses API gives each call an entry of its own
        start -= 1
    end = start
    while end < len(entries) and asks(end):
        end += 1
    while end < len(entries) and bodies.is_result(entries[end]):
        end += 1
    return range(start, end)
