"""Applies --without and --set to a saved request."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_lessons.commands.replay.edits import reworded, tool_exchange
from agent_lessons.errors import UsageError
from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.text import count, redacted, storable


@dataclass(frozen=True)
class Changed:
    request: Json
    without: list[int]
    texts: dict[int, str]
    notes: list[str]


def changed(request: Json, without: Sequence[int], texts: Sequence[tuple[int, str]]) -> Changed:
    entries = bodies.entries(request)
    new_texts = {number: redacted(storable(text)) for number, text in texts}
    for number in (*without, *new_texts):
        if number > len(entries):
            raise UsageError(
                f"There is no message {number}: that request has {count(len(entries), 'message')}. "
                "`lessons show` gives their numbers."
            )
    gone, notes = set(without), []
    for number in without:
        others = [i + 1 for i in tool_exchange(entries, number - 1) if i + 1 not in gone]
        if others:
            gone.update(others)
            which = f"{'Messages' if others[1:] else 'Message'} {', '.join(map(str, others))}"
            notes.append(f"{which} went too: a tool call and its result are sent together.")
    if both := gone.intersection(new_texts):
        raise UsageError(f"Message {min(both)} is left out, so --set cannot change it. Drop one.")
    for number in new_texts:
        if entries[number - 1].get("type") in ("function_call", "reasoning"):
            raise UsageError(f"Message {number} has no text to change. Try --without {number}.")
        if len(results := bodies.blocks(entries[number - 1], "tool_result")) > 1:
            notes.append(f"Message {number} has {len(results)} results, and each got the new text.")
    kept = [
        reworded(entry, new_texts[number]) if number in new_texts else entry
        for number, entry in enumerate(entries, 1)
        if number not in gone
    ]
    if all(entry.get("role") in ("system", "developer") for entry in kept) and gone:
        raise UsageError("That leaves the model nothing to answer. Keep a message from the user.")
    is_same = not gone and not new_texts
    new = request if is_same else bodies.with_entries(request, kept)
    return Changed(new, sorted(gone), new_texts, notes)
