"""Wherever a turn breaks, a ticket is booked once, and the model is told of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
import json
import signal
import threading

from agent_lessons.debugger.child import LessonStoppedError
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.ledger import Ledger
from agent_lessons.storage.database import open_database
from harness import Terminal, call, path_of, posix_only, said, system_of
import pytest

ASK = "Book Porto"
SESSION = ["--session", "s"]
BOOK = call("book_ticket", city="Porto")
BOOK_IN_OTHER_WORDS = call("book_ticket", tickets=1, city="porto")
BROKEN_REPLIES = {
    "refused": Reply("No credit", status=400),
    "cut": Reply("Half a", finish=None),
}
SIGNALS = {"ctrl-c": signal.SIGINT, "kill": getattr(signal, "SIGKILL", None)}


@pytest.fixture(params=["12", "18", "20"])
def lesson_file(request):
    return path_of(request.param)


def break_after_the_booking(course, server, lesson_file, fault):
    """Returns the turn, if the lesson lived to finish it."""
    is_over, lesson = threading.Event(), course.driven(lesson_file, *SESSION, approve=True)

    def respond(request):
        if fault in SIGNALS:
            lesson.process.send_signal(SIGNALS[fault])
            is_over.wait(60)
        return BROKEN_REPLIES.get(fault, "Too late.")

    server.script.append(BOOK)
    server.respond = respond
    try:
        with suppress(LessonStoppedError), lesson:
            return lesson.say(ASK)
    finally:
        is_over.set()


@posix_only
@pytest.mark.parametrize("fault", [*BROKEN_REPLIES, *SIGNALS])
def test_a_booking_is_never_forgotten_or_repeated(stored, server, lesson_file, fault):
    turn = break_after_the_booking(stored, server, lesson_file, fault)
    assert stored.bookings() == {"Porto": 1}
    if fault in BROKEN_REPLIES:
        assert 'book_ticket(city="Porto") did run' in turn.error

    def asks_again(request):
        is_new = said(request)[-1] == "Did you book Porto?"
        return BOOK_IN_OTHER_WORDS if is_new else "Yes."

    server.respond = asks_again
    with stored.driven(lesson_file, *SESSION, approve=True) as lesson:
        turn = lesson.say("Did you book Porto?")
    assert "already booked: 1 to Porto" in system_of(server.requests[-1])
    assert (turn.error, "Result" in [step.label for step in turn.steps]) == ("", True)
    assert stored.bookings() == {"Porto": 1}


def test_whoever_wants_two_tickets_gets_them_and_nobody_else_is_told(course, server, lesson_file):
    server.script += [BOOK, "One.", call("book_ticket", city="Porto", tickets=2), BOOK, "Two."]
    with course.driven(lesson_file, approve=True) as lesson:
        lesson.say(ASK)
        lesson.say("A second ticket to Porto, please")
    assert course.bookings() == {"Porto": 2}
    course.run(lesson_file, "Hello", flags=["--user", "bo"])
    assert "Porto" not in json.dumps(server.requests[-1]["messages"])


def test_two_workers_that_book_at_the_same_moment_book_once(stored, server):
    together = threading.Barrier(2, timeout=120)

    def respond(request):
        if said(request)[-1] != ASK:
            return "Done."
        together.wait()
        return BOOK

    server.respond = respond
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: stored.run("18", ASK, flags=SESSION), "ab"))
    assert sorted("Result: Booked." in result.err for result in results) == [False, True]
    assert stored.bookings() == {"Porto": 1}


def test_of_many_who_hold_the_same_ticket_one_books_it(stored):
    db = open_database(stored.settings())
    with ThreadPoolExecutor(8) as pool:
        booked = list(pool.map(lambda _: Ledger(db, "shop").hold("ada", "Faro", 1), range(16)))
    assert (sum(booked), Ledger(db, "other").held("ada")) == (1, {})
    db.db_engine.dispose()


def test_a_booking_that_the_tool_rejected_is_not_said_to_have_run(course, server):
    server.script += [call("book_ticket", city="Madrid"), BROKEN_REPLIES["refused"]]
    with course.driven("12", approve=True) as lesson:
        assert "run" not in lesson.say("Book Madrid").error.replace("run out", "")


@posix_only
def test_ctrl_c_at_a_question_inside_a_tool_means_that_it_did_not_run(course, server):
    server.script += [call("read_reviews", hotel="Mar"), BOOK]
    terminal = Terminal(course, "18")
    terminal.say("Mar?\r")
    terminal.wait_for("[y/N]")
    terminal.type("\x03")
    terminal.wait_for("Cancelled")
    assert "book_ticket" not in course.turns()[0].error
    assert course.bookings() == {}


def test_a_list_of_messages_keeps_a_failed_turns_tools(course, server):
    server.script += [call("calculate", expression="6*7"), BROKEN_REPLIES["refused"]]
    result = course.run("06", "Six sevens?", "Well?")
    assert "did run" in " ".join(result.err.split())
    assert "42" in said(server.requests[-1])[2]
