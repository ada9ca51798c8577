"""Each recording in the book is still true: given its replies, the lesson sends its requests."""

import json
import os
import re
from threading import Event

from agent_lessons.exercises.scripted import Reply
from agent_lessons.record.record import ToolCall
from book_runs import RUNS, WHAT_IFS, chat, perform
from harness import phoenix_url
import pytest
from transcript_blocks import SAVED, saved

NAMES = sorted([*RUNS, *WHAT_IFS])
QUICK = ("03-no-history", "06", "10", "12")


def essence(request):
    """Less what differs from one run to the next: ids, the time, and the model's name."""
    text = json.dumps(request | {"model": ""}, sort_keys=True)
    text = re.sub(r'"(tool_call_)?id": "[^"]*"|It is \w+, [\d:]+\.', "", text)
    return text.replace('"content": null', '"content": ""')


def reply_of(call):
    made = [(one.name, one.arguments) for one in map(ToolCall, call["reply"]["tool_calls"])]
    text = call["reply"]["content"]
    if call["thinking"]:
        message = {"role": "assistant", "content": text, "reasoning_content": call["thinking"]}
        is_spent = call["tokens_out"] == call["request"].get("max_tokens")
        choice = {"index": 0, "message": message, "finish_reason": "length" if is_spent else "stop"}
        return Reply(raw=json.dumps({"choices": [choice]}))
    return Reply(text or None, made)


def case(name):
    marks = [] if name in QUICK else [pytest.mark.slow]
    group = {"16": "real_phoenix", "17": "small", "30": "small", "31": "small"}.get(name[:2])
    return pytest.param(name, marks=[*marks, pytest.mark.xdist_group(group)] if group else marks)


def test_each_run_is_saved_and_is_the_local_models():
    assert sorted(file.stem for file in SAVED.glob("*.json")) == NAMES
    calls = [call for name in NAMES for turn in saved(name)["turns"] for call in turn["calls"]]
    assert {call["model"] for call in calls} == {"SmolLM3-3B-Q4_K_M"}
    assert all(call["raw"] for call in calls)
    assert len({name[:2] for name in WHAT_IFS}) >= 8


@pytest.mark.parametrize("name", WHAT_IFS)
def test_a_what_if_changes_a_request(name):
    def requests(run):
        return [essence(call["request"]) for turn in saved(run)["turns"] for call in turn["calls"]]

    assert requests(name) != requests(WHAT_IFS[name].run)


@pytest.mark.parametrize("name", [case(name) for name in NAMES])
def test_the_lesson_still_sends_what_was_recorded(
    course, server, forking, monkeypatch, request, name
):
    left = [call for turn in saved(name)["turns"] for call in turn["calls"]]
    unknown, is_over = [], Event()

    def respond(sent):
        if name == "20" and not server.requests[1:]:  # the killed process's calls are in no log
            made = left[0]["request"]["messages"][2]["tool_calls"]
            return Reply(calls=[(c["function"]["name"], c["function"]["arguments"]) for c in made])
        if name == "20" and not server.requests[2:]:
            is_over.wait()
        for call in left:  # a workflow's steps may come in either order
            if essence(call["request"]) == essence(sent):
                left.remove(call)
                return reply_of(call)
        unknown.append(sent["messages"])
        return Reply("Not recorded", status=400)

    server.respond = respond
    monkeypatch.setitem(RUNS, "00", chat(saved("00")["turns"][0]["said"]))
    if name == "16":
        phoenix = request.getfixturevalue("real_phoenix")
        course.env.update(PHOENIX_COLLECTOR_ENDPOINT=phoenix_url(phoenix), LESSONS_USER="book")
    if name[:2] in ("17", "30", "31"):  # the passages that are sent depend on the real small models
        course.env = {k: v for k, v in course.env.items() if not re.search("EMBEDDING|RERANK", k)}
        del course.env["LESSONS_CACHE"]
        course.env["HF_ENDPOINT"] = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    (folder := course.folder / "stage").mkdir()
    try:
        perform(name, folder, course.env)
    finally:
        is_over.set()
    assert (unknown, len(left)) == ([], 0), f"Run `uv run tools/make_transcripts.py {name}`."
