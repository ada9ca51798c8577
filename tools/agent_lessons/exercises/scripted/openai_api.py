"""A reply in the shapes of OpenAI's Chat Completions API."""

from collections.abc import Iterator
import re
from zlib import crc32

from agent_lessons.exercises.scripted.reply import Json, Reply, pieces, tokens_in, tokens_out


def whole(request: Json, reply: Reply, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = list(_tool_calls(reply, number))
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _envelope(request, "chat.completion", [choice], reply)


def streamed(request: Json, reply: Reply, number: int) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _envelope(request, "chat.completion.chunk", [choice])

    yield chunk({"role": "assistant"})
    for word in pieces(reply.text or ""):
        yield chunk({"content": word})
    for index, call in enumerate(_tool_calls(reply, number)):
        yield chunk({"tool_calls": [call | {"index": index}]})
    if reply.finish:
        yield chunk({}, _finish_reason(reply))
        yield _envelope(request, "chat.completion.chunk", [], reply)


def _envelope(request: Json, kind: str, choices: list[Json], counted: Reply | None = None) -> Json:
    body = {"id": "1", "object": kind, "created": 1, "model": request["model"], "choices": choices}
    if counted and counted.usage:
        read, written = tokens_in(request), tokens_out(counted)
        usage = {"prompt_tokens": read, "completion_tokens": written}
        body["usage"] = usage | {"total_tokens": read + written}
    return body


def _tool_calls(reply: Reply, number: int) -> Iterator[Json]:
    for index, (name, arguments) in enumerate(reply.calls):
        function = {"name": name, "arguments": arguments}
        yield {"id": f"call_{number}_{index}", "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str | None:
    return "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish


def embeddings(texts: list[str]) -> Json:
    """Texts are close if they share words of four letters or more."""
    places = [
        {crc32(word.encode()) % 384 for word in re.findall(r"\w{4,}", t.lower())} for t in texts
    ]
    vectors = ([float(n in used) for n in range(384)] for used in places)
    return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}


def reranked(request: Json) -> Json:
    """A text scores by the share of its words, of four letters or more, that the query has."""
    asked = set(re.findall(r"\w{4,}", request["query"].lower()))
    texts = (set(re.findall(r"\w{4,}", text.lower())) for text in request["documents"])
    scores = (len(words & asked) / max(1, len(words)) for words in texts)
    return {"results": [{"index": n, "relevance_score": score} for n, score in enumerate(scores)]}
