"""The log of turns, `lessons log` and `lessons show`."""

from contextlib import closing
from dataclasses import replace
import json
import sqlite3

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.errors import UsageError
from agent_lessons.record.bodies import call_of
from agent_lessons.record.record import Turn
from agent_lessons.storage.log import TurnLog
from harness import call, said
from in_process import lessons
import pytest

BLANK = Turn("hi", "Hello.", (), time="2026-01-02T03:04:05+00:00", lesson="l", user="ada")


def listed(course, *arguments, **settings):
    return json.loads(lessons(course, "log", "--json", *arguments, **settings).out)


def test_every_turn_is_listed_failed_ones_too_and_reset_clears_them(stored, server):
    server.script += ["Porto it is.", Reply("nope", status=400)]
    first = stored.run("09", "Where?", "Broken")
    stored.run("10", "100% [sure]", flags=["--session", "trip"])
    assert said(server.requests[-1]) == ["100% [sure]"]  # nothing in the log is sent

    newest, failed, oldest = listed(stored)
    assert set(newest) == {"id", "time", "lesson", "user", "session", "said", "reply", "error"}
    assert (oldest["id"], oldest["reply"]) == (first.trace_ids[0], "Porto it is.")
    assert "400: nope" in failed["error"]
    assert listed(stored, "porto") == [oldest]
    assert listed(stored, "%") == listed(stored, "--session", "trip") == [newest]
    assert listed(stored, "--lesson", "09", "--limit", "1") == [failed]
    screen = lessons(stored, "log", COLUMNS="80").out
    assert screen.index("session trip") < screen.index("[sure]") < screen.index("09-basic-agent")

    assert "3 logged turns" in stored.lessons("reset", "--yes").out
    assert listed(stored) == []


@pytest.mark.slow
def test_on_a_shared_database_a_learner_sees_their_own_turns(course, postgres):
    course.env["LESSONS_DATABASE_URL"] = postgres.new_database()
    course.run("09", "mine")
    course.run("09", "theirs", LESSONS_USER="bo")
    assert [turn["said"] for turn in listed(course)] == ["mine"]
    assert [turn["said"] for turn in listed(course, "--user", "bo")] == ["theirs"]
    assert "You> mine" in lessons(course, "show", "last").out


def test_show_is_sent_or_raw_for_any_saved_turn(course, server):
    server.script += [call("lookup", city="Porto"), "27 \x1b[2J euros."]
    result = course.run("06", "Fare?", "Thanks", "/sent 1", "/sent 3", "/raw")
    assert "This session has 2 turns. Give a number from 1 to 2." in result.err
    assert "Request 2 of 2" in result.err
    assert "which cannot be seen" in result.err

    shown = lessons(course, "show", result.trace_ids[0][:6]).out
    assert "wrote the reply" in shown.split("Request 2 of 2")[1]
    assert "Result: One ticket to Porto costs 27 euros." in shown
    assert "\x1b" not in shown
    assert json.dumps(server.requests[2], indent=2) in lessons(course, "show", "last", "--raw").out
    record = json.loads(lessons(course, "show", result.trace_ids[0], "--json").out)
    assert [made["request"] for made in record["calls"]] == server.requests[:2]


def test_an_unknown_or_ambiguous_id_is_named_with_the_nearest(course):
    log = TurnLog(course.settings())
    with pytest.raises(UsageError, match="No turn is saved yet"):
        log.find("last")
    assert not course.home.exists()
    for start in ("abc1", "abc2", "fff0"):
        log.add(replace(BLANK, trace_id=start.ljust(32, "0")))
    assert log.find("ABC2").trace_id.startswith("abc2")
    with pytest.raises(UsageError, match=r"(?s)start of several ids.*abc1.*abc2"):
        log.find("abc")
    for unknown in ("ffe0", "ff%'"):
        with pytest.raises(UsageError, match=r"The nearest:\s+fff0"):
            log.find(unknown)


def test_a_resumed_session_shows_its_last_turns_and_a_new_name_its_neighbours(course):
    course.run("10", *"abcd", flags=["--session", "monday"])
    resumed = course.run("10", flags=["--session", "monday"]).err
    assert ("4 You> d" in resumed, "Reply 4." in resumed, "You> a" in resumed) == (
        True,
        True,
        False,
    )
    new = course.run("10", flags=["--session", "mondy"]).err
    assert "no session named mondy, so this is a new one. Close to it: monday." in new


def test_a_log_that_cannot_be_written_is_one_note(course):
    course.home.mkdir()
    (course.home / "lessons.db").write_bytes(b"x" * 9000)
    result = course.run("09", "a", "b", "/why a", "/why zebra")
    assert (result.status, result.out) == (0, "Reply 1.\nReply 2.\n")
    assert result.err.count("Turns are not reaching `lessons log`") == 1
    assert "Cannot tell." in result.err


def test_the_log_grows_with_a_chat_and_not_with_its_square(course):
    log, messages, sizes = TurnLog(course.settings()), [], []
    for number in range(200):
        messages += [{"role": "user", "content": f"Line {number}. " * 20}]
        made = call_of({"model": "m", "messages": list(messages)}, "")
        old = [replace(message, mark="replayed") for message in made.messages[:-1]]
        made = replace(made, messages=(*old, made.messages[-1]))
        log.add(replace(BLANK, trace_id=f"{number:032x}", calls=(made,)))
        if number + 1 in (20, 200):
            with closing(sqlite3.connect(course.home / "lessons.db")) as connection:
                sizes.append(len("".join(connection.iterdump())))
    assert sizes[1] < 11 * sizes[0]
    assert log.find(f"{199:032x}").calls == (made,)


def test_two_files_with_one_name_are_said_to_share_sessions(course):
    source = "from agent_lessons import start\nwith start(__file__, stores=True) as l: l.chat(str)"
    course.run(course.write("a/agent.py", source), "hi")
    assert "has the same name" in course.run(course.write("b/agent.py", source), "hi").err
