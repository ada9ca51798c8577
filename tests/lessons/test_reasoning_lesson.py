"""Lesson 24, against a server that thinks when it is asked to."""

import json

from agent_lessons.exercises.scripted import Provider, Reply
from harness import of_kind, said

THOUGHT = "Two and two make four."
SPENT = Reply("", finish="length")


class Reasoning(Provider):
    thinks = False

    def read(self, request):
        self.thinks = request["reasoning_effort"] != "none"
        return request

    def whole(self, completion):
        if self.thinks:
            completion["choices"][0]["message"]["reasoning_content"] = THOUGHT
            completion["usage"]["completion_tokens"] += len(THOUGHT.split())
        return completion


def traced_thoughts(server):
    name = "llm.output_messages.0.message.contents.0.message_content.text"
    return [span.attributes.get(name) for span in of_kind(server, "LLM")]


def test_each_question_is_asked_both_ways_and_only_the_answer_is_kept(course, server):
    server.provider = Reasoning()
    server.script += ["Five.", "Four."]
    result = course.run("24", "2 + 2?", "And 3 + 3?")
    off, on, *_ = server.requests
    assert (off["reasoning_effort"], off | {"reasoning_effort": "low"}) == ("none", on)
    assert (on["max_tokens"], result.out.splitlines()[0]) == (300, "Four.")
    for step in ("Cost: 1 token", "Without thinking: Five.", THOUGHT, "Cost: 6 tokens"):
        assert step in result.err
    assert traced_thoughts(server) == [None, THOUGHT, None, THOUGHT]
    assert THOUGHT not in json.dumps(server.requests)
    assert said(server.requests[3]) == ["2 + 2?", "Four.", "And 3 + 3?"]


def test_the_answer_is_asked_for_from_the_working_however_that_came(course, server):
    def cut_off(finish="length", **message):
        return Reply(raw=json.dumps({"choices": [{"message": message, "finish_reason": finish}]}))

    part = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
    thoughts = [
        cut_off(reasoning_content=THOUGHT),
        cut_off(reasoning=THOUGHT),
        cut_off(content=f"<think>{THOUGHT}"),
        cut_off(content=[part]),
        cut_off("stop", reasoning_content=THOUGHT),  # it thinks, and then says nothing
    ]
    server.script += [reply for thought in thoughts for reply in ("Five.", thought, "Four.")]
    result = course.run("24", *["2 + 2?"] * len(thoughts))
    assert (result.status, result.out) == (0, "Four.\n" * len(thoughts))
    for hurried in server.requests[2::3]:
        assert hurried["reasoning_effort"] == "none"
        assert [THOUGHT in text for text in said(hurried)].index(True) == len(said(hurried)) - 1
    assert THOUGHT in of_kind(server, "LLM")[2].attributes["input.value"]
    assert result.err.count("Budget: all 300 tokens are spent") == len(thoughts) - 1


def test_hidden_thinking_that_runs_out_is_asked_again_plainly_and_only_once(course, server):
    server.script += [SPENT] * 3 + ["Five.", SPENT, "Four."]
    result = course.run("24", "1 + 1?", "2 + 2?")
    assert (result.status, "No answer fitted in 300 tokens" in result.err) == (1, True)
    assert (result.out, said(server.requests[3])) == ("Four.\n", ["2 + 2?"])
    assert server.requests[5] == server.requests[3]
