"""Applies --without, --set and --replace to a saved request."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_lessons.debugger.replay.edits import (
    redescribed,
    replaced,
    reworded,
    tidied,
    tool_exchange,
)
from agent_lessons.kit.errors import UsageError
from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.text import count, one_line, redacted, storable


@dataclass(frozen=True)
class Changed:
    request: Json
    without: list[int]
    texts: dict[int, str]
    notes: list[str]
    replacements: list[tuple[str, str]]
    reads: dict[int, str]  # what each message that was changed now says
    redescribed: bool

    def as_json(self) -> Json:
        return {"without": self.without, "set": self.texts, "replace": self.replacements}


def changed(
    request: Json,
    without: Sequence[int],
    texts: Sequence[tuple[int, str]],
    replacements: Sequence[Sequence[str]] = (),
) -> Changed:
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
    kept = {
        number: reworded(entry, new_texts[number]) if number in new_texts else entry
        for number, entry in enumerate(entries, 1)
        if number not in gone
    }
    if all(entry.get("role") in ("system", "developer") for entry in kept.values()) and gone:
        raise UsageError("That leaves the model nothing to answer. Keep a message from the user.")
    pairs = [(old, redacted(storable(new))) for old, new in replacements]
    rest = described = bodies.with_entries(request, [])
    for old, new in pairs:
        before = kept, described
        kept = {number: replaced(entry, old, new) for number, entry in kept.items()}
        described = redescribed(described, old, new)
        if not old or (kept, described) == before:
            raise UsageError(
                f'Replacing "{one_line(old, 40)}" changes nothing. Give words that the request '
                "has, with the same capitals and spaces. `lessons show` shows it."
            )
    edited = {
        number: tidied(entry) for number, entry in kept.items() if entry != entries[number - 1]
    }
    if gone or edited or pairs:
        request = bodies.with_entries(request | described, list((kept | edited).values()))
    reads = {number: bodies.message_of(entry).text for number, entry in edited.items()}
    return Changed(request, sorted(gone), new_texts, notes, pairs, reads, described != rest)
