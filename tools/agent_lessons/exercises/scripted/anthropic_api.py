"""A reply in the shapes of Anthropic's Messages API."""

from collections.abc import Iterator
import json

from agent_lessons.exercises.scripted.reply import Json, Reply, pieces, tokens_in, tokens_out

# For each kind of block that arrives in pieces: the field that grows, and the name of its deltas.
_GROWS = {"text": ("text", "text_delta"), "thinking": ("thinking", "thinking_delta")}


def whole(request: Json, reply: Reply, number: int) -> Json:
    blocks = list(_blocks(reply, number) if reply.blocks is None else reply.blocks)
    finished = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    usage = {"input_tokens": tokens_in(request), "output_tokens": tokens_out(reply)}
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": blocks,
        "stop_reason": "max_tokens" if reply.finish == "length" else finished,
        "usage": usage if reply.usage else dict.fromkeys(usage, 0),  # the API always has them
    }


def streamed(request: Json, reply: Reply, number: int) -> Iterator[Json]:
    message = whole(request, reply, number)
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        start, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.finish:
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
            "usage": {"output_tokens": usage["output_tokens"]},
        }
        yield {"type": "message_stop"}


def _blocks(reply: Reply, number: int) -> Iterator[Json]:
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for index, (name, arguments) in enumerate(reply.calls):
        call_id = f"toolu_{number}_{index}"
        yield {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    """The block as it opens, and the deltas that complete it."""
    if block["type"] == "tool_use":
        parts = pieces(json.dumps(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        return block | {"input": {}}, deltas
    if block["type"] not in _GROWS:
        return block, []
    name, kind = _GROWS[block["type"]]
    return block | {name: ""}, [{"type": kind, name: part} for part in pieces(block[name])]
