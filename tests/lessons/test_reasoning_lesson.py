"""Lesson 24, against a server that thinks when it is asked to."""

import json

from agent_lessons.exercises.scripted import Provider, Reply
from harness import of_kind, said
import pytest

THOUGHT = "Two and two make four."
SPENT = Reply("", finish="length")


class Reasoning(Provider):
    def __init__(self, field="reasoning_content"):
        self.field, self.thinks = field, False

    def read(self, request):
        self.thinks = request["reasoning_effort"] != "none"
        return request

    def whole(self, completion):
        if self.thinks:
            completion["choices"][0]["message"][self.field] = THOUGHT
            completion["usage"]["completion_tokens"] += len(THOUGHT.split())
        return completion


def traced_thoughts(server):
    name = "llm.output_messages.0.message.contents.0.message_content.text"
    return [span.attributes.get(name) for span in of_kind(server, "LLM")]


def test_the_same_question_is_asked_both_ways_and_each_cost_is_shown(course, server):
    server.provider = Reasoning()
    server.script += ["Five.", "Four."]
    result = course.run("24", "2 + 2?")
    off, on = server.requests
    assert (off["reasoning_effort"], off | {"reasoning_effort": "low"}) == ("none", on)
    assert on["max_tokens"] == 300
    assert result.out == "Four.\n"
    for step in ("Cost: 1 token", "Without thinking: Five.", THOUGHT, "Cost: 6 tokens"):
        assert step in result.err


def test_thinking_is_traced_and_is_in_no_later_request(course, server):
    server.provider = Reasoning()
    server.script += ["Five.", "Four."]
    course.run("24", "2 + 2?", "And 3 + 3?")
    assert traced_thoughts(server) == [None, THOUGHT, None, THOUGHT]
    assert THOUGHT not in json.dumps(server.requests)
    assert said(server.requests[3]) == ["2 + 2?", "Four.", "And 3 + 3?"]


def test_thinking_in_a_think_block_is_kept_apart_too(course, server):
    server.script += ["Five.", f"<think>{THOUGHT}</think>Four."]
    result = course.run("24", "2 + 2?", "And 3 + 3?")
    assert (result.out.splitlines()[0], f"Thinking: {THOUGHT}" in result.err) == ("Four.", True)
    assert traced_thoughts(server) == [None, THOUGHT, None, None]
    assert THOUGHT not in json.dumps(server.requests)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_a_budget_that_runs_out_ends_in_an_answer_from_the_working(course, server, field):
    server.provider = Reasoning(field)
    server.script += ["Five.", SPENT, "Four."]
    result = course.run("24", "2 + 2?", "And 3 + 3?")
    hurried = server.requests[2]
    assert (hurried["reasoning_effort"], THOUGHT in said(hurried)[0]) == ("none", True)
    assert THOUGHT in of_kind(server, "LLM")[2].attributes["input.value"]
    assert (result.status, result.out.splitlines()[0]) == (0, "Four.")
    assert "Budget: all 300 tokens are spent" in result.err
    assert said(server.requests[3]) == ["2 + 2?", "Four.", "And 3 + 3?"]


def test_a_thought_with_no_answer_after_it_ends_in_an_answer_from_the_working(course, server):
    server.provider = Reasoning()
    server.script += ["Five.", Reply(""), "Four."]
    result = course.run("24", "2 + 2?")
    assert (result.out, THOUGHT in said(server.requests[2])[0]) == ("Four.\n", True)
    assert "Budget" not in result.err


def test_hidden_thinking_that_runs_out_is_followed_by_the_plain_question(course, server):
    server.script += ["Five.", SPENT, "Four."]
    assert course.run("24", "2 + 2?").out == "Four.\n"
    assert server.requests[2] == server.requests[0]


def test_a_model_that_never_stops_thinking_ends_in_a_message(course, server):
    server.script += [SPENT] * 3
    result = course.run("24", "2 + 2?", "Next")
    assert (result.status, "No answer fitted in 300 tokens" in result.err) == (1, True)
    assert said(server.requests[3]) == ["Next"]
