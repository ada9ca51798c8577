"""Text reaches the model as it was written, whatever a template or a tokenizer would make of it."""

import random

from agent_lessons import catalog
from agent_lessons.debugger.served import ServedLesson
from harness import call, path_of, said, system_of, text_of
import pytest

PIECES = [
    *("{x}", "{user_id}", "{todo}", "{passages}", "{summary}", "{current_session_id}", "{{", "}"),
    *("$x", "$user_id", "${user_id}", "$$", "$todo", "%s", "%(x)s", "{0}", "{% if x %}"),
    *("\\", "\\n", "\\1", "\\g<0>", "\\u0041", '"', "'", "`", "&amp;", "[bold]", "<b>"),
    *("<|im_end|>", "<tool_call>", "</think>", "true", "null"),
    *("é", "e\u0301", "ﬁ", "列車", "поезд", "قطار", "ट्रेन", "🚆", " ", "  "),
]
HEAD = """
    from agent_lessons import start
"""


def texts(seed, number=3):
    """Between them they have every piece."""
    pieces = random.Random(seed).sample(PIECES, len(PIECES))
    return [f"Porto {''.join(pieces[n::number])} train" for n in range(number)]


def was_sent(text, requests):
    return any(text in text_of(message) for request in requests for message in request["messages"])


CHATS = [lesson.number for lesson in catalog.originals() if lesson.name not in catalog.NO_CHAT]


@pytest.mark.parametrize("lesson", [number for number in CHATS if number != "01"])
def test_a_typed_line_reaches_the_model_as_typed(course, server, lesson):
    lines, flags = texts(lesson), []
    if lesson == "17":
        flags = ["--docs", course.write("notes/porto.md", "Porto train").parent]
    if lesson == "21":  # it takes a task with its tests
        lines = [f"{line}. f(2) == 4" for line in lines]
    course.run(lesson, *lines, flags=flags)
    for line in texts(lesson):
        assert was_sent(line, server.requests), line


def test_so_does_a_line_over_http(course, server, forking):
    with ServedLesson(path_of("22"), course.env) as served:
        for line in texts(22):
            served.say(line, "ada", "first")
    assert said(server.requests[-1])[::2] == texts(22)


def test_so_do_passages(course, server):
    [passage] = texts(17, 1)
    course.run("17", "Porto train", flags=["--docs", course.write("n/a.txt", passage).parent])
    assert any(
        " ".join(passage.split()) in " ".join(text_of(m).split())
        for m in server.requests[-1]["messages"]
    )


def test_so_do_memories(course, server):
    [value] = texts(11, 1)
    source = """
    import os
    from agno.db.schemas import UserMemory
    with start(__file__, stores=True) as lesson:
        lesson.db.upsert_user_memory(UserMemory(os.environ["MEMORY"], user_id=lesson.user_id))
    """
    course.run(course.write("mine.py", HEAD + source), MEMORY=value)
    course.run("11", "Where do I live?")
    assert value in system_of(server.requests[0])


def test_so_do_a_members_task_and_an_experts_tip(course, server):
    task, tip, _ = (text.replace("</think>", "") for text in texts(14))  # that ends a thought
    server.script += [call("delegate_task_to_member", member_id="food", task=task), "Cod."]
    course.run("14", "Lunch?")
    assert said(server.requests[1]) == [task]
    server.script += [tip, tip]
    course.run("19", "Plan a day")
    assert tip in said(server.requests[-1])[-1]
