"""The record of a turn agrees with the request bodies that the server really received."""

from agent_lessons.scripted import Reply, tokens_in
from agent_lessons.turns.marks import Marks
from agent_lessons.turns.record import Call, Message, Turn
from harness import call, facts, text_of
from hypothesis import given
from hypothesis import strategies as st
import pytest

BOOKING = '{"city": "Porto", "travellers": 1, "day": null}'
SCRIPTS = {
    "03": [],
    "05": ["Action: lookup: Porto", "Answer: 27"],
    "06": [call("lookup", city="Porto")],
    "07": [BOOKING] * 3,
    "08": [call("lookup", city="Porto")],
    "10": [],
    "11": ["Hi.", facts("Is tall")] * 3,
    "13": [call("departures", city="Porto")],
    "14": [call("delegate_task_to_member", member_id="food", task="Lunch?")],
    "15": [],
}


@pytest.mark.parametrize("lesson", SCRIPTS)
def test_the_record_is_what_the_server_received(course, server, lesson):
    server.script += SCRIPTS[lesson]
    with course.driven(lesson) as driven:
        turns = driven.converse(["one {x} <b>", "twö 🚆", "three"])
    assert [turn.error for turn in turns] == [""] * 3
    calls = [call for turn in turns for call in turn.calls]
    for recorded, request in zip(calls, server.requests, strict=True):
        assert [(m.role, m.content, m.tool_calls) for m in recorded.messages] == [
            (
                message["role"],
                text_of(message),
                tuple(
                    "{name}({arguments})".format(**c["function"])
                    for c in message.get("tool_calls") or []
                ),
            )
            for message in request["messages"]
        ]
        assert recorded.tokens_in == tokens_in(request)
        assert len(recorded.tools) == len(request.get("tools", []))


def test_sent_marks_what_a_stateless_lesson_dropped(course):
    lines = course.run("09", "/sent", "same", "same", "/sent").err.splitlines()
    assert "Nothing has been sent yet. Say something first." in lines
    assert lines[-3:] == [
        "dropped  user      same",
        "dropped  assistant Reply 1.",
        "new      user      same",
    ]
    assert any(line.startswith("replayed system") for line in lines)


@pytest.mark.parametrize("lesson", ["04", "06", "09"])
def test_missing_usage_is_unknown_and_not_zero(course, server, lesson):
    server.script.append(Reply("Hi.", usage=False))
    assert "tokens unknown" in course.run(lesson, "hi").err


@given(st.lists(st.sampled_from("ab"), min_size=1, max_size=8), st.integers(0, 4))
def test_every_earlier_message_is_either_replayed_or_dropped(lines, window):
    transcript, history = Marks(), []
    for line in lines:
        sent = history[max(0, len(history) - 2 * window) :]
        question, answer = Message("user", line), Message("assistant", line)
        turn = Turn(line, line, (Call("", "m", (*sent, question), answer),))
        [marked] = transcript.marked(turn).calls
        assert [message.mark for message in marked.messages] == ["replayed"] * len(sent) + ["new"]
        assert len(marked.dropped) == len(history) - len(sent)
        history += [question, answer]
