"""Lesson 29: what is sent levels off, and what is stored stays whole."""

from itertools import cycle, pairwise
import json
import re

from agent_lessons.exercises.scripted import Reply
from agent_lessons.storage.connection import connect
from harness import call, said, system_of
import pytest

CITIES = ["Porto", "Faro", "Braga", "Coimbra"]


def model(request):
    last = request["messages"][-1]
    if "tools" not in request:
        return "A note on the chat so far, which is about this long. " * 2
    if last["role"] == "tool":
        return "The first train leaves soon, from the platform that is shown."
    tool = "book_ticket" if last["content"].startswith("Book") else "timetable"
    return call(tool, city=last["content"].split()[-1])


def test_sixty_turns_level_off_with_every_call_answered_and_the_booking_known(course, server):
    server.respond = model
    lines = [f"Line {n} to {city}" for n, city in zip(range(59), cycle(CITIES))]
    with course.driven("29", approve=True) as lesson:
        turns = [lesson.say(line) for line in ["Book Braga", *lines]]
    assert not any(turn.error for turn in turns)
    main = [request for request in server.requests if "tools" in request]
    sizes = [len(json.dumps(request["messages"])) for request in main]
    assert max(sizes[80:]) <= max(sizes[:40]) * 1.05 < 5000

    for request in main:
        asked = [c["id"] for m in request["messages"] for c in m.get("tool_calls") or []]
        assert asked == [m["tool_call_id"] for m in request["messages"] if m["role"] == "tool"]
        assert request["messages"][1]["role"] == "user"
    assert "Book Braga" not in str(main[-1])
    assert "already booked: 1 to Braga" in system_of(main[-1])
    assert "(Cut: " in said(main[-1])[-1]

    summaries = [request for request in server.requests if "tools" not in request]
    assert 0 < len(summaries) <= 20
    assert "Leaves at" not in str(summaries)
    last_summarised = int(re.findall(r"Line (\d+)", str(summaries[-1]))[-1])
    assert all(f"{line}\\n" in str(summaries) for line in lines[: last_summarised + 1])
    assert said(main[-1])[0] == lines[last_summarised + 1]  # so no turn fell in between

    quiet = 0
    for before, turn in pairwise(turns[1:]):
        if not any(step.label == "Compacted" for step in turn.steps):
            old, new = before.calls[-1].request["messages"], turn.calls[0].request["messages"]
            assert [m.get("content") or "" for m in new[: len(old)]] == [
                m.get("content") or "" for m in old
            ]
            quiet += 1
    assert quiet >= 10

    with connect(course.settings()) as connection:
        stored = [data for (data,) in connection.execute("SELECT run_data FROM agno_runs")]
    assert (len(stored), sum("Leaves at" in str(data) for data in stored)) == (60, 60 - 1)


def test_clearing_comes_before_a_summary_and_lasts_over_a_restart(course, server):
    server.respond = model
    result = course.run("29", *(f"Look up the first train to {city}" for city in CITIES))
    assert all("tools" in request for request in server.requests)
    assert "results are cleared, up to turn 2" in result.err
    results = [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]
    assert ["was cleared" in text for text in results] == [True, True, False, False]

    course.run("29", "To Faro", "To Braga", flags=["--continue"])
    assert "<summary>\nA note" in system_of(server.requests[-1])
    course.run("29", "To Faro")
    assert "<summary>" not in system_of(server.requests[-1])


@pytest.mark.parametrize("fault", [Reply("No credit", status=400), ""])
def test_if_there_is_no_summary_no_turn_is_dropped(course, server, fault):
    server.script += ["Noted.", fault, "The seat is 47."]
    result = course.run("29", "My seat is 47. " + "x" * 5000, "One", "Two")
    assert result.status == 1
    assert len(said(server.requests[2])[0]) < 1500
    assert "My seat is 47" in said(server.requests[2])[0]
    assert said(server.requests[3]) == ["Two"]
    assert "The seat is 47." in system_of(server.requests[3])
