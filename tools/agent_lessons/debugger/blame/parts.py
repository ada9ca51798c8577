"""Divides a request into the parts that can be left out, and builds it again without some."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
import json
import re
from typing import Literal, NamedTuple

from agent_lessons.debugger.replay.edits import text_slots, tidied
from agent_lessons.record import bodies
from agent_lessons.record.record import Json

Kind = Literal["system", "memory", "passage", "paragraph", "exchange", "result", "sentence"]

# A tool call has to have a result, and with neither the model would only call the tool again.
NO_RESULT = "(left out)"
_PROMPT_ROLES = ("system", "developer")
_TAG = re.compile(r"<(/?)([\w-]+)[^<>]*>")
_ITEM = re.compile(r"([-*•]|\d+[.)]|\[[^\]]+\]:?)\s|<[\w-]+[^<>]*>.")
_LABEL = re.compile(r"\w+( \w+)?:")
_STOP = r"""(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\.[a-z])(?<!^\d)[.!?]["')]*\s+"""  # not "Dr." or "1."
_JSON_FIELD = r',\s*(?="[^"\n]*":|\{)'
_SENTENCE_END = re.compile(rf"{_STOP}|{_JSON_FIELD}|[\n\u3002\uff01\uff1f]\s*", re.MULTILINE)
_MEMORIES = re.compile("memor|remember|summary", re.IGNORECASE)
_PASSAGES = re.compile("reference|passage|document|source|context", re.IGNORECASE)


class Cut(NamedTuple):
    """A stretch of one of a message's texts."""

    slot: int
    start: int
    end: int


@dataclass(frozen=True)
class Part:
    kind: Kind
    messages: tuple[int, ...]  # numbered from 1, as /sent prints them
    text: str
    cut: Cut | None = None  # None if the part is those messages, whole


@dataclass(frozen=True)
class Divided:
    request: Json
    parts: list[Part]  # in the request's order
    question: int  # the number of the message that was being answered; 0 if there is none

    @property
    def question_text(self) -> str:
        """Without the passages that were put round it."""
        beside = (part for part in self.parts if self.question in part.messages)
        return bodies.message_of(self.entries_without(beside)[self.question]).text

    def sentences(self, part: Part) -> list[Part]:
        found, entries = [], bodies.entries(self.request)
        for number in part.messages:
            for slot, (holder, key) in enumerate(text_slots(entries[number - 1])):
                text, whole = holder[key], part.cut or Cut(slot, 0, len(holder[key]))
                ends = [end.end() for end in _SENTENCE_END.finditer(text, whole.start, whole.end)]
                for start, end in pairwise([whole.start, *ends, whole.end]):
                    if slot == whole.slot and re.search(r"\w", words := text[start:end].strip()):
                        found.append(Part("sentence", (number,), words, Cut(slot, start, end)))
        return found

    def without(self, indexes: Iterable[int], sentences: Iterable[Part] = ()) -> Json:
        left = self.entries_without([*(self.parts[index] for index in indexes), *sentences])
        return bodies.with_entries(self.request, list(left.values()))

    def entries_without(self, parts: Iterable[Part]) -> dict[int, Json]:
        """The messages that are left, under their old numbers."""
        entries = dict(enumerate(bodies.entries(self.request), 1))
        # From the end, so that no cut moves one that is to come.
        for part in sorted(parts, key=lambda part: part.cut or (), reverse=True):
            for number in part.messages:
                if entry := _less(entries.pop(number), part):
                    entries[number] = entry
        return dict(sorted(entries.items()))


def divide(request: Json, said: str) -> Divided:
    entries = bodies.entries(request)
    question = bodies.question_in(request, said)
    parts: list[Part] = []
    for number, entry in enumerate(entries, 1):
        message = bodies.message_of(entry)
        if message.role in _PROMPT_ROLES:
            parts += _paragraphs(entry, number, "system")
        elif number == question:
            parts += _round_the_question(entry, number, said)
        elif number < question:
            line = f"{'tool' if bodies.is_result(entry) else message.role}: {message.text}"
            if parts and parts[-1].kind == "exchange" and not bodies.is_users(entry):
                begun = parts.pop()
                parts.append(Part("exchange", (*begun.messages, number), f"{begun.text}\n{line}"))
            else:
                parts.append(Part("exchange", (number,), line))
        elif message.role != "assistant":  # a loop such as ReAct sends its results as the user
            for slot, (holder, key) in enumerate(text_slots(entry)):
                parts.append(Part("result", (number,), holder[key], Cut(slot, 0, len(holder[key]))))
    return Divided(request, parts, question)


def _less(entry: Json, part: Part) -> Json | None:
    if not part.cut:
        return None
    entry = deepcopy(entry)
    holder, key = text_slots(entry)[part.cut.slot]
    before, after = holder[key][: part.cut.start], holder[key][part.cut.end :]
    if part.kind in ("result", "sentence") and not (before + after).strip():
        holder[key] = NO_RESULT
    else:
        holder[key] = before + after if after else before.rstrip()
    entry = tidied(entry)
    return entry if entry.get("content", True) else None


def _round_the_question(entry: Json, number: int, said: str) -> list[Part]:
    """What was put before or after the question, in its own message: most often, passages."""
    parts = list(_paragraphs(entry, number, "paragraph"))
    asking = [part for part in parts if said and said in part.text]
    asking = [part for part in asking if part.text.endswith(said)] or asking
    asking = asking or [part for part in parts if part.text.endswith("?")] or parts
    return [part for part in parts if part is not asking[-1]]


def _paragraphs(entry: Json, number: int, plain: Kind) -> Iterator[Part]:
    for slot, (holder, key) in enumerate(text_slots(entry)):
        text = holder[key]
        for start, end, heading in _pieces(text, at_labels=plain != "system"):
            words, kind = text[start:end].strip().removesuffix(","), plain
            if heading is not None and _MEMORIES.search(heading):
                kind = "memory"
            elif heading is not None and (_PASSAGES.search(heading) or words.startswith("[")):
                kind = "passage"
            if not _LABEL.fullmatch(words):
                yield Part(kind, (number,), words, Cut(slot, start, end))


def _pieces(text: str, at_labels: bool) -> Iterator[tuple[int, int, str | None]]:
    """Each paragraph, and each item of a list with the tag or the line that it stands under."""
    starts: list[tuple[int, str | None, bool]] = []  # where, under what, and whether it is a piece
    tag, heading, at, goes_on = None, "", 0, False
    while at < len(text):
        end = text.find("\n", at)
        line = text[at:end] if end >= 0 else text[at:]
        after, words = at + len(line) + 1, line.strip()
        stands_alone = (at_labels and _LABEL.match(line)) or _MEMORIES.search(tag or "")
        if tag == "passage" and starts[-1][2] and words != "</passage>":
            pass  # its own paragraphs, lists and tags do not divide it
        elif marker := _TAG.fullmatch(words):
            tag, goes_on = None if marker[1] else marker[2], False
            starts.append((at, None, False))
        elif objects := _objects(text, at):
            starts += [(start, tag or "references", True) for start in objects[:-1]]
            starts.append((objects[-1], None, False))
            after, goes_on = objects[-1] + 1, False
        elif item := _ITEM.match(line):
            starts.append((at, tag or (item[0] if line[0] == "<" else heading), True))
            goes_on = True
        elif words and (not goes_on or stands_alone):
            starts.append((at, tag, True))
            heading, goes_on = words if words.endswith(":") else "", True
        else:
            goes_on = bool(words)
        at = after
    for (start, under, is_piece), (end, *_) in pairwise([*starts, (len(text), None, False)]):
        if is_piece:
            yield start, end, under


def _objects(text: str, at: int) -> list[int]:
    """If a JSON list starts here, as Agno's references do: where each item starts, and the end."""
    decode = json.JSONDecoder().raw_decode
    with suppress(ValueError, RecursionError):
        if text[at] == "[" and all(isinstance(item, dict | str) for item in decode(text, at)[0]):
            places = [len(text) - len(text[at + 1 :].lstrip())]
            while text[places[-1]] != "]":
                after = text[decode(text, places[-1])[1] :]
                places.append(len(text) - len(after.lstrip(", \t\r\n")))
            return places
    return []
