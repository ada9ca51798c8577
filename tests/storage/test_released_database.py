"""Databases that releases really wrote in format 2 open whole, on SQLite and on PostgreSQL."""

from contextlib import closing
from datetime import datetime
import json
import sqlite3

from agent_lessons.debugger.served import ServedLesson
from harness import ROOT, call, facts, path_of, posix_only, said, system_of
import pytest

FIXTURES = ROOT / "tests" / "fixtures"
TRIP = ["--session", "trip"]


@pytest.fixture
def restore(stored, request):
    """Restores a dump into the course's database, and returns its path."""

    def restore(name):
        url = stored.env.get("LESSONS_DATABASE_URL")
        file = FIXTURES / f"format-2-{name}-{'postgres' if url else 'sqlite'}.sql"
        if url:
            request.getfixturevalue("postgres").sql(url, file.read_text(encoding="utf-8"))
        else:
            stored.home.mkdir()
            with closing(sqlite3.connect(stored.home / "lessons.db")) as connection:
                connection.executescript(file.read_text(encoding="utf-8"))
        return file

    return restore


def as_far_as(then, now):
    """Today's JSON, less any field that has been added since."""
    if isinstance(then, dict):
        return {name: as_far_as(value, now[name]) for name, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def test_every_logged_turn_reads_as_that_release_showed_it(course, restore):
    lines = restore("early").with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    for line, turn in zip(lines, course.turns(), strict=True):
        then, now = json.loads(line), json.loads(json.dumps(turn.as_json()))
        for made in then["calls"]:
            assert not made.pop("turns_trimmed")  # no release sets it now
        assert datetime.fromisoformat(then.pop("time")) == datetime.fromisoformat(now["time"])
        assert as_far_as(then, now) == then


def test_todays_lessons_go_on_with_its_history_summary_and_memories(course, server, restore):
    restore("early")

    def first_request_of(lesson, line):
        asked = len(server.requests)
        assert course.run(lesson, line, flags=TRIP).status == 0
        return server.requests[asked]

    history = said(first_request_of("10", "When?"))
    assert history[::2] == ["I am going to Porto 🚆", "On Friday", "When?"]
    _, _, result, answer, _ = said(first_request_of("12", "Thanks"))
    assert (json.loads(result)["fare"], answer) == (34, "34 euros.")
    assert "The user says seat 47." in system_of(first_request_of("15", "Seat?"))
    server.script += ["Faro.", facts()]
    prompt = system_of(first_request_of("11", "Where?"))
    assert ("home: Faro" in prompt, "height: tall" in prompt) == (True, True)


def test_the_journals_rows_are_replayed_and_its_bookings_are_in_the_ledger(course, server, restore):
    restore("journal")
    course.run("12", "Well?", flags=TRIP)
    assert "already booked: 2 to Porto." in system_of(server.requests[0])
    assert said(server.requests[0])[:3:2] == [
        "Book Porto",
        "Booked a ticket to Porto. It is noted in bookings.txt.",
    ]
    course.run("18", "Well?", flags=TRIP)
    assert "already booked: 1 to Braga." in system_of(server.requests[1])
    assert "may or may not have had its effect" in said(server.requests[1])[-2]

    server.script += [call("book_ticket", city="Faro"), "Done.", "You are welcome."]
    assert course.run("20", "Thanks", flags=["--continue"]).out == "Done.\nYou are welcome.\n"
    assert "already booked: 1 to Faro, 1 to Porto." in system_of(server.requests[-1])


@posix_only
@pytest.mark.usefixtures("forking")
def test_its_waiting_approval_can_still_be_given(course, server, restore):
    restore("early")
    with ServedLesson(path_of("22"), course.env) as served:
        [paused] = served.http.get("/sessions/trip/runs", params={"user_id": "bo"}).json()
        tools = json.dumps([tool | {"confirmed": True} for tool in paused["tools"]])
        fields = {"user_id": "bo", "session_id": "trip", "tools": tools, "stream": "false"}
        answer = served.http.post(f"{served.runs}/{paused['run_id']}/continue", data=fields)
    assert answer.json()["content"] == "Reply 1."
    assert course.bookings()["Porto"] == 1
