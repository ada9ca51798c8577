"""A database that release 69336eb really wrote opens whole, on SQLite and on PostgreSQL."""

from contextlib import closing
from datetime import datetime
import json
import sqlite3

from agent_lessons.debugger.served import ServedLesson
from harness import facts, posix_only, said, system_of
import pytest
from releases import FOLDERS, SECOND, approve, lesson_of, lines_of, plan_and_book


@pytest.fixture
def kind(stored, request):
    """Restores the dump, and says which database it is."""
    url = stored.env.get("LESSONS_DATABASE_URL")
    name = "postgres" if url else "sqlite"
    dump = (FOLDERS[SECOND] / f"{name}.sql").read_text(encoding="utf-8")
    if url:
        request.getfixturevalue("postgres").sql(url, dump)
    else:
        stored.home.mkdir()
        with closing(sqlite3.connect(stored.home / "lessons.db")) as connection:
            connection.executescript(dump)
    return name


def as_far_as(then, now):
    """Today's JSON, less any field that has been added since."""
    if isinstance(then, dict):
        return {name: as_far_as(value, now[name]) for name, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def test_every_logged_turn_reads_as_that_release_showed_it(course, kind):
    lines = (FOLDERS[SECOND] / f"{kind}-turns.jsonl").read_text(encoding="utf-8").splitlines()
    for line, turn in zip(lines, course.turns(), strict=True):
        then, now = json.loads(line), json.loads(json.dumps(turn.as_json()))
        assert datetime.fromisoformat(then.pop("time")) == datetime.fromisoformat(now["time"])
        assert as_far_as(then, now) == then
    assert not list(course.home.glob("*.backup"))  # the format is the same, so nothing moved


def test_todays_lessons_go_on_with_its_history_summary_and_memories(course, server, kind):
    def first_request_of(lesson, line):
        asked = len(server.requests)
        assert course.run(lesson, line, flags=["--session", "trip"]).status == 0
        return server.requests[asked]

    history = said(first_request_of("10", "When?"))
    assert history[::2] == ["I am going to Porto 🚆", "On Friday", "When?"]
    _, _, result, answer, _ = said(first_request_of("12", "Thanks"))
    assert (json.loads(result)["fare"], answer) == (34, "34 euros.")
    assert "The user says seat 47." in system_of(first_request_of("15", "Seat?"))
    server.script += ["Faro.", facts()]
    prompt = system_of(first_request_of("11", "Where?"))
    assert ("home: Faro" in prompt, "height: tall" in prompt) == (True, True)


def test_its_killed_run_carries_on_after_the_booking_that_was_made(course, server, kind):
    server.respond = plan_and_book
    assert course.run(lesson_of(SECOND, "20"), flags=["--continue"]).out == "Done.\n"
    assert lines_of(course, "trip.txt") == ["One ticket to 'Faro'", "One ticket to 'Braga'"]


@posix_only
@pytest.mark.usefixtures("forking")
def test_its_waiting_approval_can_still_be_given(course, server, kind):
    with ServedLesson(lesson_of(SECOND, "22"), course.env) as served:
        runs = served.http.get("/sessions/22-serving:bo:trip/runs", params={"user_id": "bo"})
        [paused] = runs.json()
        whose = {"user_id": "bo", "session_id": "22-serving:bo:trip"}
        assert approve(served, paused | whose).json()["content"] == "Reply 1."
    assert lines_of(course, "served.txt") == ["One ticket to Porto"]
