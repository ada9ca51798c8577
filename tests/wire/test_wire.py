"""What is mended once, below every SDK: busy servers, odd replies, thinking and secrets."""

import json
import time
from types import SimpleNamespace

from agent_lessons import text
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.wire import refusals
from agent_lessons.wire.exchange import Exchange
from agent_lessons.wire.thinking import TextFilter
from harness import booking, call, of_kind, said
import httpx2
from hypothesis import given
from hypothesis import strategies as st
import pytest

KEY = "sk-test-0123456789abcdef"
AGENT = """
    from agent_lessons import OpenAIChat, start
    from agno.agent import Agent

    def note(words: str) -> str:
        print("ran with", repr(words))
        return "Noted."

    with start(__file__) as lesson:
        lesson.chat(Agent(model=OpenAIChat(id="m"), tools=[note]))
"""


def whole(**message):
    return Reply(raw=json.dumps({"choices": [{"message": message}], "extra": 1}))


def exchange(turn, read_timeout=None):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}
    timeout = {"timeout": {"read": read_timeout}}
    request = httpx2.Request("POST", "http://x/v1/chat/completions", json=body, extensions=timeout)
    started = Exchange(request, body, turn)
    started.begin()
    return started


def cut(whole, places):
    edges = [0, *sorted(place % (len(whole) + 1) for place in places), len(whole)]
    return [whole[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@pytest.mark.parametrize("lesson", ["03", "04", "06", "13"])
def test_a_busy_server_is_tried_twice_more_with_a_note(course, server, lesson):
    server.script += [Reply("wait", status=429, once=True), "Fine.", Reply("down", status=503)]
    result = course.run(lesson, "a", "b")
    assert ("Fine." in result.out, "(503: down)" in result.err) == (True, True)
    assert [line[-9:] for line in result.err.splitlines() if "Busy" in line] == [
        "(1 of 2).",
        "(1 of 2).",
        "(2 of 2).",
    ]
    assert (len(server.requests), len(server.retries)) == (3, 2)


def test_a_retry_waits_as_long_as_it_is_told_and_no_tool_runs_twice(course, server):
    busy = Reply("wait", status=429, once=True, headers={"Retry-After": "1"})
    replies, times = iter([call("note", words="null"), busy, "Done."]), []
    server.respond = lambda _: times.append(time.monotonic()) or next(replies)
    result = course.run(course.write("mine.py", AGENT), "hi")
    assert result.out == "ran with 'null'\nDone.\n"  # as the model sent it, and not None
    assert times[2] - times[1] >= 1


@pytest.mark.parametrize(
    ("status", "words", "header", "seconds"),
    [
        (429, "", "7", 7),
        (500, "", "soon", 1),
        (503, "", "Wed, 21 Oct 2015 07:28:00 GMT", 0),
        (429, "", "3600", None),
        (429, "insufficient_quota", "1", None),
        (400, "", "1", None),
    ],
)
def test_how_long_to_wait(status, words, header, seconds):
    assert refusals.pause(status, words, {"retry-after": header}, 0) == seconds


def test_a_model_that_demands_no_reasoning_gets_it_and_the_record_says_so(course, server):
    refusal = Reply("Function tools with reasoning_effort are not supported", status=400)
    server.respond = lambda request: "Hi." if "reasoning_effort" in request else refusal
    result = course.run("06", "a", "b", "/sent")
    assert (result.out, len(server.requests)) == ("Hi.\nHi.\n", 3)
    assert 'The course added reasoning_effort "none"' in result.err


@pytest.mark.parametrize("lesson", ["04", "05", "06", "07", "08", "10"])
def test_content_in_parts_and_thinking_are_never_parsed_or_replayed(course, server, lesson):
    words = {"05": "Answer: Hello.", "07": booking("Hello.")}.get(lesson, "Hello.")
    thought = f"<think>Action: lookup: Faro</think>\n{words}"
    server.script += [thought, words if lesson == "10" else whole(content=[{"text": words}])]
    result = course.run(lesson, "a", "b")
    assert (result.status, result.out.count("Hello."), len(server.requests)) == (0, 2, 2)
    assert "Thinking: Action: lookup: Faro" in result.err
    assert "lookup: Faro" not in result.out + str(server.requests)


@pytest.mark.parametrize("lesson", ["06", "08"])
def test_an_unstreamed_tool_call_with_no_id_and_an_object_for_arguments(course, server, lesson):
    made = {"function": {"name": "lookup", "arguments": {"city": "Porto"}}}
    server.script.append(whole(tool_calls=[made]))
    assert course.run(lesson, "Fare?").status == 0
    assert "27 euros" in said(server.requests[1])[-1]


def test_a_tool_call_written_as_text_gets_a_note(course, server):
    server.script.append('{"name": "lookup", "arguments": {"city": "Porto"}}')
    assert "so no tool ran" in course.run("06", "Fare?").err


def test_a_leader_that_names_no_member_fails_the_turn(course, server):
    server.script.append(call("delegate_task_to_member", member_id="nobody", task="Lunch?"))
    result = course.run("14", "Lunch?")
    assert (result.status, result.out, "who is no member" in result.err) == (1, "", True)


def test_an_mcp_tool_that_raises_is_shown_and_traced_as_failed(course, server):
    server.script.append(call("departures"))
    assert "Tool failed:" in course.run("13", "When?").err
    assert [span.failed for span in of_kind(server, "TOOL")] == [True]


def test_a_real_key_is_hidden_everywhere_and_a_stand_in_is_left_alone(course, server):
    server.script += [
        call("lookup", city=KEY),
        f"It is {KEY}.",
        f"Again {KEY}",
        booking("anything"),
    ]
    results = [course.run(lesson, "hi", OPENAI_API_KEY=KEY) for lesson in ("06", "10")]
    assert [result.out for result in results] == ["It is [hidden].\n", "Again [hidden]\n"]
    assert KEY not in str([results, [span.source for span in server.spans]])
    assert KEY.encode() not in (course.home / "lessons.db").read_bytes()
    assert '"anything"' in course.run("07", "hi", OPENAI_API_KEY="anything").out


def test_keep_alive_comments_do_not_hold_off_the_timeout(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(
        "agent_lessons.wire.exchange.time", SimpleNamespace(monotonic=lambda: clock.now)
    )
    waiting = exchange(OpenTurn(), read_timeout=5)
    for clock.now in (2, 4):
        assert list(waiting.feed(b": still here\n\n")) == []
    clock.now = 6
    with pytest.raises(TurnFailed, match="did not answer in time"):
        list(waiting.feed(b": still here\n\n"))


PLACES = st.lists(st.integers(0, 999), max_size=8)
PARTS = st.lists(st.sampled_from(["a", " ", "\n", "é🚆", "<", "<th", "sk-", KEY]), max_size=6)


@given(thought=st.none() | PARTS, reply=PARTS, places=PLACES)
def test_however_a_reply_is_cut_its_thinking_and_keys_come_out(thought, reply, places):
    text.keep_secret(KEY)
    block = "" if thought is None else f"<think>{''.join(thought)}</think>"
    words, text_filter = "".join(reply), TextFilter()
    passed = "".join(map(text_filter.feed, cut(block + words, places))) + text_filter.feed("", True)
    assert passed == (words.lstrip() if block else words).replace(KEY, "[hidden]")
    assert "".join(text_filter.thoughts) == "".join(thought or [])


@given(PARTS, st.sampled_from(["\n", "\r\n"]), PLACES)
def test_however_a_stream_is_cut_into_bytes_the_record_has_its_reply(parts, line_end, places):
    text.keep_secret(KEY)
    choices = [{"delta": {"content": part}} for part in parts] + [{"finish_reason": "stop"}]
    events = (f"data: {json.dumps({'choices': [c]}, ensure_ascii=False)}\n\n" for c in choices)
    streaming = exchange(turn := OpenTurn())
    for data in cut("".join(events).replace("\n", line_end).encode(), places):
        list(streaming.feed(data))
    streaming.end()
    assert turn.calls[0].call.reply.content == "".join(parts).replace(KEY, "[hidden]")
