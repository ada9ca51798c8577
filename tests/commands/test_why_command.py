"""`lessons why`."""

from harness import facts
from in_process import lessons
import pytest


@pytest.mark.parametrize(
    ("lesson", "verdict"), [("09", "Not sent. The request had no history"), ("10", "Sent. It was")]
)
def test_a_saved_turn_gets_the_verdict_that_it_got_in_the_chat(course, lesson, verdict):
    chat = course.run(lesson, "My seat is 47.", "What is my seat?", "/why 47")
    result = lessons(course, "why", "last", "47")
    assert (result.status, result.out[: len(verdict)]) == (0, verdict)
    assert result.out in chat.err


def test_a_fact_that_was_not_kept_as_a_memory_is_named(course, server):
    server.respond = lambda request: facts(home="Faro") if "response_format" in request else "OK."
    course.run("11", "I live in Faro, and my seat is 47.", "/new", "What is my seat?")
    assert "It was not kept as a memory." in lessons(course, "why", "last", "47").out
