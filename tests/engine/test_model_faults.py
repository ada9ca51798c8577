"""A fault of the model is named, marks its trace, is never replayed, and the chat goes on."""

from pathlib import Path
import threading

from agent_lessons.exercises.scripted import Reply
from agent_lessons.services.background import free_port
from agent_lessons.terminal.keyboard import MAX_MESSAGE_LENGTH
from harness import path_of, roots, said
import pytest

KEY = "sk-test-0123456789abcdef"
STATEFUL = ["03", "04", "06", "10"]  # one for each SDK


@pytest.mark.parametrize("lesson", STATEFUL)
def test_each_kind_of_fault_is_named_and_never_replayed(course, server, lesson):
    """A proxy that is not there is set too: nothing on loopback may go through it."""
    faults = {
        "refused the key (401": Reply(f"Bad key {KEY}", status=401),
        "server failed (500": Reply(f"oops {KEY}", status=500),
        "longer than the model's context": Reply("prompt is too long", status=400),
        "empty": Reply(None),
        "_BASE_URL": Reply(raw="<html>a web page</html>"),
    }
    lines = [f"fault {n}" for n in range(len(faults))]
    replies = dict(zip(lines, faults.values(), strict=True)) | {"good": "Fine.", "last": "Last."}
    server.respond = lambda request: replies[said(request)[-1]]
    nowhere = f"127.0.0.1:{free_port()}"
    settings = {"HTTP_PROXY": f"http://{nowhere}", "all_proxy": f"socks://{nowhere}"}
    settings |= {"OPENAI_API_KEY": f"{KEY} \r", "ANTHROPIC_API_KEY": KEY}
    result = course.run(lesson, *lines, "good", "last", **settings)
    messages = [
        line
        for line in result.err.splitlines()[2:]
        if "/redirects/" not in line and not line.startswith(("Session", "  --user", "  Retry"))
    ]
    for message, words in zip(messages, faults, strict=True):
        assert words in message
    assert (len(server.retries), "Retry 2: The model server failed" in result.err) == (2, True)
    assert said(server.requests[-1])[-3:] == ["good", "Fine.", "last"]
    assert "fault" not in str(said(server.requests[-1]))
    assert [root.failed for root in roots(server)] == [True] * len(faults) + [False] * 2
    assert result.status == 1
    assert result.out.replace("User> ", "").replace("Agent> ", "") == "Fine.\nLast.\n"
    assert any(KEY in str(headers.values()) for headers in server.headers)
    assert KEY not in result.err + str([span.source for span in server.spans])
    assert KEY.encode() not in b"".join(map(Path.read_bytes, course.home.glob("lessons.db*")))
    for request in server.requests:
        assert not {"stop", "temperature"} & set(request)
        assert ("max_tokens" in request) == (lesson == "03")


def test_a_server_that_never_answers_is_given_up_on(course, server):
    released = threading.Event()
    server.respond = lambda _: str(released.wait(60))
    result = course.run("10", "hi", LESSONS_TIMEOUT="1")
    released.set()
    assert "did not answer in time. Try again" in result.err
    assert (result.status, len(server.requests)) == (1, 3)


@pytest.mark.parametrize("lesson", ["03", "04"])
def test_a_refused_connection_is_named(course, lesson):
    url = f"127.0.0.1:{free_port()}"
    result = course.run(lesson, "hi", OPENAI_BASE_URL=url, ANTHROPIC_BASE_URL=url)
    assert (result.status, "Check that it is running" in result.err) == (1, True)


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


def test_a_full_context_fails_until_a_new_session(course, server):
    too_long = Reply("the request exceeds the available context size", status=400)
    server.respond = lambda request: too_long if len(said(request)) > 1 else "OK. " * 99
    result = course.run("10", "a", "b", "/new", "c")
    assert "Type /new to start afresh; lesson 15" in result.err
    assert [said(request)[0] for request in server.requests] == ["a", "a", "c"]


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
