"""Odd replies are put in the usual shape, and broken ones fail."""

from itertools import pairwise
import json
from types import SimpleNamespace

from agent_lessons.dialects import BadReply
from agent_lessons.dialects.exchange import Exchange
from agent_lessons.dialects.replies import Thinking
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import TurnFailed
import httpx2
from hypothesis import given
from hypothesis import strategies as st
import pytest

PLACES = st.lists(st.integers(0, 999), max_size=8)
PARTS = st.lists(st.sampled_from(["a", " ", "\n", "é🚆", "<", "<th"]), max_size=6)
THOUGHT_PART = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}


def whole(message, **more):
    return Reply(raw=json.dumps({"choices": [{"message": message}], **more}))


def stream(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": finish}]
    events = (json.dumps({"choices": [choice]}, ensure_ascii=False) for choice in choices)
    return Reply(raw="".join(f"data: {event}\n\n" for event in events))


def streaming(read_timeout=None):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}
    timeout = {"timeout": {"read": read_timeout}}
    request = httpx2.Request("POST", "http://x/v1/chat/completions", json=body, extensions=timeout)
    exchange = Exchange.of(request)
    exchange.begin()
    return exchange


def cut(whole, places):
    edges = [0, *sorted(place % (len(whole) + 1) for place in places), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("<think>Hm.</think>\nYes.", "Yes."),
        ("Hm.\n</think>\nYes.", "Yes."),
        ("<think>Hm.", ""),
        ([THOUGHT_PART, {"type": "text", "text": "Yes."}], "Yes."),
        ([THOUGHT_PART], ""),
    ],
)
def test_thinking_is_kept_apart_from_the_answer(ask, server, turn, content, answer):
    server.script.append(whole({"content": content}))
    message = ask().choices[0].message
    assert (message.content, message.reasoning_content.strip()) == (answer, "Hm.")
    assert [(step.label, step.text) for step in turn.steps] == [("Thinking", "Hm.")]
    assert any("moved the thinking" in mend for mend in turn.calls[0].call.mends)


def test_calls_with_no_id_no_index_or_an_object_for_arguments(ask, server):
    def fare(arguments, **more):
        return {"tool_calls": [{"function": {"name": "fare", "arguments": arguments}, **more}]}

    server.script += [
        stream(fare('{"n": 1}'), fare({"n": 2}, index=0, id="a"), fare("", index=0, id="b")),
        whole(fare({"n": "1"})),
    ]
    calls = [made for chunk in ask(stream=True) for made in chunk.choices[0].delta.tool_calls or []]
    assert [made.index for made in calls] == [0, 1, 2]
    calls += ask().choices[0].message.tool_calls
    written = ['{"n": 1}', '{"n": 2}', "{}", '{"n": "1"}']
    assert [made.function.arguments for made in calls] == written
    assert len({made.id for made in calls} - {None}) == 4


def test_a_reply_can_always_be_sent_back(ask, server):
    server.script.append("nul \0 lone \ud800 train 🚆")
    ask([ask().choices[0].message])
    assert server.requests[1]["messages"][0]["content"] == "nul \ufffd lone \ufffd train 🚆"


@pytest.mark.parametrize(
    ("more", "counts"),
    [
        ({"usage": {"prompt_tokens": 9, "prompt_cache_hit_tokens": 8}}, (9, 0, 8)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 2, "cached_tokens": 0}}, (9, 2, 0)),
        (
            {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 50}},
            (9, 41, None),
        ),
        ({"usage": {"input_tokens": 9, "output_tokens": 2}}, (9, 2, None)),
        ({"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}}, (9, 2, None)),
    ],
)
def test_counts_reach_the_program_and_the_record_by_one_name(ask, server, turn, more, counts):
    server.script.append(whole({"content": "Yes."}, **more))
    usage, made = ask().usage, turn.calls[0].call
    cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    assert (usage.prompt_tokens, usage.completion_tokens, cached) == counts
    assert (made.tokens_in, made.tokens_out or 0, made.tokens_cached) == counts


@pytest.mark.parametrize(
    ("reply", "streamed", "words"),
    [
        (Reply("Half an", finish=None), True, "broke off"),
        (Reply(raw='data: {"error": {"message": "overloaded"}}\n\n'), True, "reply: overloaded"),
        (Reply(" ", finish="length"), True, r"empty \(it stopped with length"),
        (stream({"refusal": "I cannot."}), True, 'refused to answer: "I cannot"'),
        (whole({"refusal": "I cannot."}), False, 'refused to answer: "I cannot"'),
        (Reply(raw="<html>a web page</html>"), True, "not a model's reply"),
        (Reply(raw="<html>a web page</html>"), False, "not a model's reply"),
        (Reply(raw="[]"), False, "not a model's reply"),
    ],
)
def test_a_broken_reply_fails_once_and_is_recorded(ask, server, turn, reply, streamed, words):
    server.script.append(reply)
    with pytest.raises(TurnFailed, match=words) as failure:
        ask(stream=streamed)
    assert [(made.call.failed, made.call.error) for made in turn.calls] == [
        (True, str(failure.value))
    ]


def test_anthropics_stream_fails_too_if_it_breaks_off(server, turn):
    from anthropic import Anthropic

    server.script += [Reply("Half an", finish=None), Reply("Look.", calls=[("fare", '{"n": 1}')])]
    asked = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    with Anthropic(base_url=server.url, api_key="none") as client:
        with pytest.raises(TurnFailed, match="broke off"):
            list(client.messages.create(**asked, stream=True))
        list(client.messages.create(**asked, stream=True))
    assert [made.call.reply.text for made in turn.calls] == ["Half an", 'Look.\nfare({"n": 1})']


def test_keep_alive_comments_do_not_hold_off_the_timeout(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(
        "agent_lessons.dialects.exchange.time", SimpleNamespace(monotonic=lambda: clock.now)
    )
    waiting = streaming(read_timeout=5)
    for clock.now in (2, 4):
        assert list(waiting.feed(b": still here\n\n")) == []
    clock.now = 6
    with pytest.raises(BadReply, match="did not answer in time"):
        list(waiting.feed(b": still here\n\n"))


@given(thought=st.none() | PARTS, reply=PARTS, places=PLACES)
def test_however_a_reply_is_cut_its_thinking_comes_out(thought, reply, places):
    block = "" if thought is None else f"<think>{''.join(thought)}</think>"
    words, thinking = "".join(reply), Thinking()
    pieces = [thinking.split(piece, last=False) for piece in cut(block + words, places)]
    thoughts, answer = map("".join, zip(*pieces, thinking.split("", last=True), strict=True))
    assert (thoughts, answer) == ("".join(thought or []), words.lstrip() if block else words)


@given(PARTS, st.sampled_from(["\n", "\r\n"]), PLACES)
def test_however_a_stream_is_cut_into_bytes_the_sdk_gets_its_reply(parts, line_end, places):
    sent = stream(*({"content": part} for part in [*parts, "."])).raw.replace("\n", line_end)
    exchange = streaming()
    events = [event for data in cut(sent.encode(), places) for event in exchange.feed(data)]
    deltas = [json.loads(event.removeprefix(b"data:"))["choices"][0]["delta"] for event in events]
    assert "".join(delta.get("content", "") for delta in deltas) == "".join(parts) + "."
    assert exchange.end() == b"data: [DONE]\n\n"
