"""A turn as the viewer needs it: each request in parts, with their origins and their tokens."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
import json

from agent_lessons.debugger.blame.parts import divide
from agent_lessons.record import bodies
from agent_lessons.record.record import Call, Json, Turn
from agent_lessons.services.models import template
from agent_lessons.settings import Endpoint

_ORIGINS = {"memory": "memory", "passage": "passages"}  # by blame's name for a part
_AS_RECORDED = (
    *("agent", "model", "request", "thinking", "error", "mends"),
    *("tokens_in", "tokens_out", "tokens_cached"),
)


def described(turn: Turn, local: Endpoint | None) -> Json:
    """No address, time or user's name is in it. With the local model, the tokens are exact."""
    words: Json = {"said": turn.said, "reply": turn.reply, "error": turn.error, "notes": turn.notes}
    calls = [_call(call, turn.said, local if call.local else None) for call in turn.calls]
    words |= {"played": True} if turn.played else {}
    return words | {"steps": [asdict(step) for step in turn.steps], "calls": calls}


def _call(call: Call, said: str, local: Endpoint | None) -> Json:
    reading = _reading(call, local) if local else {}

    def count(text: str) -> int:
        return len(_tokens(local, text)) if local and reading else round(len(text) / 4)

    recorded = {name: getattr(call, name) for name in _AS_RECORDED}
    reply = {"content": call.reply.content, "tool_calls": call.reply.tool_calls}
    return recorded | reading | {"reply": reply, "parts": list(_parts(call, said, count))}


def _reading(call: Call, local: Endpoint) -> Json:
    """The one text that the model read, unless the model or its template has changed since."""
    text = template.prompt(local, call.request)
    tokens = template.post(local, "/tokenize", {"content": text, "add_special": True})["tokens"]
    if len(tokens) != call.tokens_in:
        return {}
    cached = template.post(local, "/detokenize", {"tokens": tokens[: call.tokens_cached or 0]})
    return {"raw": text, "cached_characters": len(cached["content"])}


@cache
def _tokens(local: Endpoint, text: str) -> list[int]:
    return list(template.post(local, "/tokenize", {"content": text})["tokens"])


def _parts(call: Call, said: str, count: Callable[[str], int]) -> Iterator[Json]:
    """In the order in which a model reads them: the tools come after the system prompt."""
    messages = list(_message_parts(call, said))
    prompt = [row for row in messages if row[:2] in ((1, "system"), (1, "developer"))]
    tools = [
        (0, "tool", "tools", json.dumps(tool["function"], ensure_ascii=False))
        for tool in bodies.as_chat_completion(call.request).get("tools") or []
    ]
    for number, role, origin, text in [*prompt, *tools, *messages[len(prompt) :]]:
        yield {
            "number": number,
            "role": role,
            "origin": origin,
            "text": text,
            "tokens": count(text),
        }


def _message_parts(call: Call, said: str) -> Iterator[tuple[int, str, str, str]]:
    """A message is cut where memories or passages begin and end. None of its text is left out."""
    divided = divide(call.request, said)
    for number, entry in enumerate(bodies.entries(call.request), 1):
        message = bodies.message_of(entry)
        if message.role in ("system", "developer"):
            origin = "instructions"
        elif number == divided.question:
            origin = "question"
        elif bodies.is_result(entry):
            origin = "results"
        elif number < divided.question:
            origin = "history"
        else:
            origin = "calls" if message.role == "assistant" else "results"
        inner = [
            (part.cut.start, part.cut.end, _ORIGINS[part.kind])
            for part in divided.parts
            if part.cut and part.kind in _ORIGINS and part.messages == (number,)
        ]
        is_one_text = isinstance(entry.get("content"), str)
        for piece_origin, piece in _pieces(message.text, origin, inner if is_one_text else []):
            yield number, message.role, piece_origin, piece


def _pieces(text: str, origin: str, inner: list[tuple[int, int, str]]) -> list[tuple[str, str]]:
    """The tag or the heading of a memory or a passage goes with it."""
    if not inner:
        return [(origin, text)]
    (start, _, inner_origin), (_, end, _) = inner[0], inner[-1]
    start = text.rfind("\n\n", 0, start) + 2 if "\n\n" in text[:start] else 0
    end = text.find("\n\n", end - 2) if "\n\n" in text[end - 2 :] else len(text)
    pieces = [(origin, text[:start]), (inner_origin, text[start:end]), (origin, text[end:])]
    return [(piece_origin, piece.strip("\n")) for piece_origin, piece in pieces if piece.strip()]
