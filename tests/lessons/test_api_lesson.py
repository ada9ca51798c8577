"""Lesson 28, on its own railway API."""

from contextlib import closing
import sqlite3

from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit import railway
from harness import call, of_kind, said
import httpx2
import pytest


def results(server):
    return [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]


def booked(file):
    with closing(sqlite3.connect(file)) as db:
        return db.execute("SELECT passenger, train, seats FROM bookings").fetchall()


def test_the_model_gets_a_404s_words_a_page_at_a_time_and_one_line_of_a_large_reply(course, server):
    server.script += [call("find_trains", city="Oporto"), call("find_trains", city="Porto")]
    server.script += [call("find_trains", city="Porto", page=3), call("check_train", train_id="P2")]
    server.script += [call("check_train", train_id="../bookings")]
    result = course.run("28", "To Oporto")
    missing, first, last, large, outside = results(server)
    assert "404" in missing
    assert "Try one of: Braga, Coimbra, Faro, Porto" in missing
    assert first.startswith("P1 leaves at 06:39, 27 euros.")
    assert ("page 1 of 3" in first, "page" in last, "P9" in last) == (True, False, True)
    assert large == "120 seats are free. Platform 6. It arrives at 10:59."
    assert "GET /trains/P2: 200, 14," in result.err
    assert "is not an id" in outside
    assert "GET /bookings" not in result.err


def test_a_booking_whose_answer_is_lost_is_made_once_and_the_model_hears_of_no_fault(
    course, server
):
    server.script.append(call("book_seats", train_id="P2", seats=2))
    with course.driven("28", "--misbehave", approve=True) as lesson:
        turn = lesson.say("Two on P2")
    tries = [step.text.rpartition(": ")[2][:11] for step in turn.steps if "POST" in step.text]
    assert [text.partition(",")[0] for text in tries] == ["429", "ReadTimeout", "200"]
    assert results(server) == ["Booking number 1 is confirmed: 2 on P2."]
    assert booked(course.home / "files" / "railway.db") == [("ada", "P2", 2)]
    [tool] = of_kind(server, "TOOL")
    requests = [span for span in server.spans if span.name == "POST /bookings"]
    assert [(span.parent_id, span.failed) for span in requests] == [
        (tool.span_id, failed) for failed in (True, True, False)
    ]


def test_an_order_is_carried_out_once_after_a_failed_turn_and_another_order_is_too(course, server):
    one = call("book_seats", train_id="P2")
    server.script += [one, Reply("No credit", status=400), call("book_seats", train_id="p2"), "OK."]
    server.script += [call("book_seats", train_id="P2", seats=2), "OK."]
    with course.driven("28", approve=True) as lesson:
        assert [bool(lesson.say(line).error) for line in "abc"] == [True, False, False]
    assert booked(course.home / "files" / "railway.db") == [("ada", "P2", 1), ("ada", "P2", 2)]


def test_another_api_gets_the_learners_key_and_nothing_else_does(course, server, tmp_path):
    url, key = railway.serve(tmp_path / "theirs.db")
    assert httpx2.get(f"{url}/trains?to=Faro").status_code == 401
    server.script += [call("find_trains", city=key), call("find_trains", city="Faro"), "At 06:02."]
    result = course.run("28", f"My key is {key}", flags=["--api", url], MY_API_KEY=key)
    assert results(server)[-1].startswith("F1 leaves at 06:02")
    assert said(server.requests[0]) == ["My key is [hidden]"]
    assert key not in f"{result}{server.spans}{course.turns()}"

    server.script.append(call("find_trains", city="Faro"))
    course.run("28", "Faro?", flags=["--api", url], MY_API_KEY="a-wrong-one-123")
    assert "refused our key" in results(server)[-1]


@pytest.mark.parametrize("url", ["railway", "ftp://one.example"])
def test_a_wrong_url_is_one_message(course, url):
    result = course.run("28", "Hi", flags=["--api", url])
    assert (result.status, "Give the API's URL as" in result.err) == (2, True)
