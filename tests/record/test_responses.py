"""A reply of OpenAI's Responses API is recorded as fully as a chat completion."""

import json

from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record import notices
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.record.tap import Recorded
import httpx2
import pytest

URL, REQUEST = "http://127.0.0.1/v1/responses", {"model": "m", "input": "To Porto?"}
THOUGHT = {
    "type": "reasoning",
    "summary": [{"type": "summary_text", "text": "A fare is wanted."}],
    "content": [{"type": "reasoning_text", "text": "Look it up."}],
}
WORDS = {"type": "message", "content": [{"type": "output_text", "text": "27 euros."}]}
CALL = {"type": "function_call", "name": "get_fare", "arguments": "{}", "call_id": "1"}
USAGE = {"input_tokens": 90, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 64}}
DELTA = {"type": "response.output_text.delta", "delta": "27 "}


def hear(turn, *bodies, stream):
    body = REQUEST | {"stream": stream}
    exchange = Recorded(httpx2.Request("POST", URL, json=body), body, turn)
    exchange.begin()
    with exchange.closed_on_failure():
        for text in map(json.dumps, bodies):
            list(exchange.feed((f"data: {text}\n\n" if stream else text).encode()))
        exchange.end()
    return turn.calls[0].call


@pytest.fixture(params=["whole", "streamed"])
def recorded(request):
    def read(**response):
        if request.param == "whole":
            return hear(OpenTurn(), response, stream=False)
        last = {"type": f"response.{response['status']}", "response": response}
        return hear(OpenTurn(), DELTA, last, stream=True)

    return read


def test_reasoning_calls_and_cached_tokens_each_have_their_place(recorded):
    call = recorded(status="completed", output=[THOUGHT, WORDS, CALL], usage=USAGE, error=None)
    assert (call.reply.content, call.reply.tool_calls) == ("27 euros.", ("get_fare({})",))
    assert call.thinking == "A fare is wanted.\nLook it up."
    assert (call.tokens_in, call.tokens_cached, call.tokens_out) == (90, 64, 9)
    assert list(notices.about(call)) == []


@pytest.mark.parametrize(
    ("reason", "words"), [("max_output_tokens", "cut off"), ("content_filter", "content filter")]
)
def test_an_incomplete_reply_gets_a_note(recorded, reason, words):
    call = recorded(status="incomplete", incomplete_details={"reason": reason}, output=[WORDS])
    [note] = notices.cut_short([call])
    assert words in note


def test_thinking_that_leaves_no_room_is_not_called_a_long_reply(recorded):
    reason = {"reason": "max_output_tokens"}
    call = recorded(status="incomplete", incomplete_details=reason, output=[THOUGHT])
    [note] = [*notices.about(call), *notices.cut_short([call])]
    assert "before it began to answer" in note


def test_a_refusal_is_the_reply(recorded):
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}
    assert recorded(status="completed", output=[refusal]).reply.content == "I cannot."


@pytest.mark.parametrize(
    ("error", "words"), [({"message": "The GPU is lost"}, "The GPU is lost"), (None, "no reason")]
)
def test_a_failed_response_fails_with_the_servers_words(recorded, error, words):
    with pytest.raises(TurnFailed, match=words):
        recorded(status="failed", error=error, output=[])


def test_an_error_event_fails_and_the_words_so_far_are_recorded():
    error = {"type": "error", "code": "server_error", "message": "Overloaded"}
    with pytest.raises(TurnFailed, match="Overloaded"):
        hear(turn := OpenTurn(), DELTA, error, stream=True)
    assert (turn.calls[0].call.reply.content, turn.calls[0].call.failed) == ("27 ", True)
