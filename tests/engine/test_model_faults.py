"""A fault of the model is named, marks its trace, is never replayed, and the chat goes on."""

import json
import threading

from agent_lessons.exercises.scripted import Reply
from agent_lessons.services.background import free_port
from agent_lessons.terminal.keyboard import MAX_MESSAGE_LENGTH
from harness import path_of, roots, said
import pytest

KEY = "sk-test-0123456789abcdef"
STATEFUL = ["03", "04", "06", "10"]  # one for each SDK


def stream(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    events = [json.dumps({"choices": [choice]}) for choice in choices]
    return Reply(raw="".join(f"data: {event}\n\n" for event in events))


@pytest.mark.parametrize("lesson", STATEFUL)
def test_each_refusal_is_named_and_never_replayed(course, server, lesson):
    faults = {
        "refused the key (401": Reply(f"Bad key {KEY}", status=401),
        "no such model or path (404": Reply("nope", status=404),
        "over a limit (429": Reply("slow down", status=429),
        "server failed (500": Reply(f"oops {KEY}", status=500),
        "longer than the model's context": Reply("prompt is too long", status=400),
        "run out of credit": Reply("Your credit balance is too low", status=400),
        "refused the key (400": Reply("API key not valid", status=400),
        "has access to the model": Reply("not for you", status=403),
        "empty": Reply(None),
        "_BASE_URL": Reply(raw="<html>a web page</html>"),
    }
    lines = [f"fault {n}" for n in range(len(faults))]
    replies = dict(zip(lines, faults.values(), strict=True)) | {"good": "Fine.", "last": "Last."}
    server.respond = lambda request: replies[said(request)[-1]]
    result = course.run(
        lesson, *lines, "good", "last", OPENAI_API_KEY=f"{KEY} \r", ANTHROPIC_API_KEY=KEY
    )
    messages = [
        line
        for line in result.err.splitlines()[2:]
        if "/redirects/" not in line and not line.startswith(("Session", "  --user", "  Busy"))
    ]
    for message, words in zip(messages, faults, strict=True):
        assert words in message
    assert said(server.requests[-1])[-3:] == ["good", "Fine.", "last"]
    assert "fault" not in str(said(server.requests[-1]))
    assert [root.failed for root in roots(server)] == [True] * len(faults) + [False] * 2
    assert result.status == 1
    assert result.out.replace("User> ", "").replace("Agent> ", "") == "Fine.\nLast.\n"
    assert any(KEY in str(headers.values()) for headers in server.headers)
    assert KEY not in result.err + str([span.source for span in server.spans])
    for request in server.requests:
        assert not {"stop", "temperature"} & set(request)
        assert ("max_tokens" in request) == (lesson == "03")


@pytest.mark.parametrize("lesson", STATEFUL)
def test_a_server_that_never_answers_is_given_up_on(course, server, lesson):
    released = threading.Event()
    server.respond = lambda _: str(released.wait(60))
    result = course.run(lesson, "hi", LESSONS_TIMEOUT="1")
    released.set()
    assert "did not answer in time" in result.err
    assert (result.status, len(server.requests)) == (1, 1)


@pytest.mark.parametrize("lesson", STATEFUL)
def test_a_refused_connection_is_named(course, lesson):
    url = f"127.0.0.1:{free_port()}"
    result = course.run(lesson, "hi", OPENAI_BASE_URL=url, ANTHROPIC_BASE_URL=url)
    assert "Cannot reach the model server" in result.err
    assert result.status == 1


def test_half_a_stream_fails_and_a_cut_reply_says_so(course, server):
    in_stream_error = Reply(raw='data: {"error": {"message": "overloaded"}}\n\n')
    server.script += [
        Reply("Half an", finish=None),
        in_stream_error,
        Reply("Long", finish="length"),
    ]
    result = course.run("10", "a", "b", "c", "d")
    assert "broke off" in result.err
    assert "failed in mid-reply: overloaded" in result.err
    assert "cut off at the model's length limit" in result.err
    assert said(server.requests[-1]) == ["c", "Long", "d"]


def test_other_shapes_of_stream_are_understood(course, server):
    def fare(city, **more):
        return {"tool_calls": [{"function": {"name": "get_fare", "arguments": city}, **more}]}

    server.script += [
        stream({"reasoning_content": "hmm"}, {"content": [{"type": "text", "text": "Parts."}]}),
        stream({"refusal": "I refuse."}),
        stream(
            fare('{"city": "Porto"}'),
            fare({"city": "Faro"}, index=0, id="a"),
            fare('{"city": "Braga"}', index=0, id="b"),
        ),
    ]
    result = course.run("12", "a", "b", "c")
    assert (result.out, result.status) == ("Parts.\nI refuse.\nReply 4.\n", 0)
    results = map(json.loads, said(server.requests[3])[-3:])
    assert [found["city"] for found in results] == ["Porto", "Faro", "Braga"]


@pytest.mark.parametrize(
    "too_long",
    [
        Reply("the request exceeds the available context size", status=400),
        Reply("Please reduce the length of the messages", status=400),
        Reply("<html>Request Entity Too Large</html>", status=413),
    ],
)
def test_a_full_context_leaves_out_the_oldest_turns_and_deletes_none(course, server, too_long):
    server.respond = lambda r: too_long if len(said(r)) > 5 or "huge" in said(r) else "OK."
    result = course.run("10", *"abcd", "huge", "e", flags=["--session", "s"])
    assert "its oldest 1 turn went unsent" in result.err
    assert "Send a shorter message" in result.err
    assert said(server.requests[-1]) == ["c", "OK.", "d", "OK.", "e"]
    assert [root.failed for root in roots(server)] == [False] * 4 + [True, False]
    server.respond = lambda _: "OK."
    course.run("10", "f", flags=["--session", "s"])
    assert said(server.requests[-1])[::2] == list("abcdef")


def test_text_that_a_database_or_a_console_cannot_hold(stored, server):
    server.script.append("nul \0 lone \ud800 train 🚆")
    result = stored.script(
        path_of("10"),
        stdin=b"\xef\xbb\xbfa\0b \xff\r\nnext\r\n",
        PYTHONIOENCODING="ascii",
    )
    assert result.status == 0
    assert said(server.requests[1]) == [
        "a\ufffdb \ufffd",
        "nul \ufffd lone \ufffd train 🚆",
        "next",
    ]
    assert len(roots(server)) == 2


@pytest.mark.parametrize("lesson", ["02", "09"])
def test_a_message_past_the_limit_is_refused_and_one_at_it_is_traced(course, server, lesson):
    result = course.run(lesson, "x" * (3 * MAX_MESSAGE_LENGTH), "y" * MAX_MESSAGE_LENGTH)
    assert "over the limit of 500,000 characters" in result.err
    assert [said(request) for request in server.requests] == [["y" * MAX_MESSAGE_LENGTH]]
    assert (result.status, len(roots(server))) == (1, 1)


def test_a_slip_in_an_edited_lesson_names_its_line(course):
    result = course.run(course.edited("06", "return reply.content", "return replly.content"), "hi")
    assert "NameError at my-copy.py, line" in result.err


def test_memories_that_fill_the_context_name_forget(course, server):
    server.script.append(Reply("prompt is too long", status=400))
    assert "/forget" in course.run("11", "hi").err


@pytest.mark.parametrize("lesson", STATEFUL)
@pytest.mark.parametrize("name", ["HTTP_PROXY", "all_proxy"])
def test_loopback_bypasses_a_proxy(course, server, lesson, name):
    scheme = "http" if name == "HTTP_PROXY" else "socks"
    assert course.run(lesson, "hi", **{name: f"{scheme}://127.0.0.1:{free_port()}"}).status == 0
    assert roots(server)
