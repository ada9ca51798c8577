"""Wherever a turn breaks, a ticket is booked once, and the model is told of it.

That holds for a lesson in the course, and for its copy in a project of its own.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
import json
import re
import signal
import threading

from agent_lessons.debugger.child import LessonStoppedError
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit.ledger import Ledger
from agent_lessons.storage.database import open_database
from copies import APPROVING, bookings_of, copy_of
from harness import Terminal, call, posix_only, said, system_of
import httpx2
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


class InTheCourse:
    def __init__(self, course, number):
        self.course, self.number, self.bookings = course, number, course.bookings

    def say(self, *lines, flags=SESSION):
        """Approves everything. Returns the errors that it was told, and the tools' results."""
        told = []
        with self.course.driven(self.number, *flags, approve=True) as lesson:
            lesson.start()
            self.process = lesson.process
            with suppress(LessonStoppedError):
                for turn in map(lesson.say, lines):
                    told += [turn.error, *(f"{step.label}: {step.text}" for step in turn.steps)]
        return "\n".join(told)


class Copied:
    def __init__(self, course, number):
        self.course, self.file = course, copy_of(course, number, APPROVING)

    def say(self, *lines, flags=SESSION):
        self.process = process = self.course.launch(self.file, *flags, text=True)
        _, told = process.communicate("\n".join(lines))
        assert "Traceback" not in told, told
        return told

    def bookings(self):
        return bookings_of(self.course, self.file)


LESSONS = [
    pytest.param((kind, number), id=f"{kind.__name__}-{number}", marks=marks)
    for kind, marks in [(InTheCourse, ()), (Copied, pytest.mark.slow)]
    for number in ("12", "18", "20")
]


@pytest.fixture(params=LESSONS)
def opened(request):
    kind, number = request.param
    return lambda course: kind(course, number)


@posix_only
@pytest.mark.parametrize("fault", [*BROKEN_REPLIES, *SIGNALS])
def test_a_booking_is_never_forgotten_or_repeated(stored, server, opened, fault):
    lesson, is_over = opened(stored), threading.Event()

    def breaks(request):
        if fault in SIGNALS:
            lesson.process.send_signal(SIGNALS[fault])
            is_over.wait(60)
        return BROKEN_REPLIES.get(fault, "Too late.")

    server.script.append(BOOK)
    server.respond = breaks
    try:
        told = lesson.say(ASK)
    finally:
        is_over.set()
    assert lesson.bookings() == {"Porto": 1}
    if fault in BROKEN_REPLIES:
        assert re.search(r"book_ticket\(.*Porto.*\) did run", told)

    def asks_again(request):
        is_new = said(request)[-1] == "Did you book Porto?"
        return BOOK_IN_OTHER_WORDS if is_new else "Yes."

    server.respond = asks_again
    told = lesson.say("Did you book Porto?")
    assert "already booked: 1 to Porto" in system_of(server.requests[-1])
    assert ("Result: " in told, "did run" in told) == (True, False)
    assert lesson.bookings() == {"Porto": 1}


def test_whoever_wants_two_tickets_gets_them_and_nobody_else_is_told(course, server, opened):
    lesson = opened(course)
    server.script += [BOOK, "One.", call("book_ticket", city="Porto", tickets=2), BOOK, "Two."]
    lesson.say(ASK, "A second ticket to Porto, please")
    assert lesson.bookings() == {"Porto": 2}
    lesson.say("Hello", flags=[*SESSION, "--user", "bo"])
    assert "Porto" not in json.dumps(server.requests[-1]["messages"])


@pytest.mark.parametrize("opened", [LESSONS[1], *LESSONS[3:5]], indirect=True)
def test_two_workers_that_book_at_the_same_moment_book_once(stored, server, opened):
    lesson, together = opened(stored), threading.Barrier(2, timeout=120)

    def respond(request):
        if said(request)[-1] != ASK:
            return "Done."
        together.wait()
        return BOOK

    server.respond = respond
    with ThreadPoolExecutor(2) as pool:
        told = list(pool.map(lesson.say, [ASK, ASK]))
    assert all("Result: " in words and "did run" not in words for words in told), told
    assert sum("Result: Booked." in words for words in told) == 1
    assert lesson.bookings() == {"Porto": 1}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("fault", [*BROKEN_REPLIES, *SIGNALS])
def test_a_copy_of_the_server_books_once_on_two_workers(stored, server, forking, fault):
    copy, is_over = copy_of(stored, "22"), threading.Event()

    def breaks(request):
        if fault in SIGNALS:
            first.process.send_signal(SIGNALS[fault])
            is_over.wait(60)
        return BROKEN_REPLIES.get(fault, "Too late.")

    server.script.append(BOOK)
    server.respond = breaks
    with ServedLesson(copy, stored.env) as first, ServedLesson(copy, stored.env) as second:
        paused = second.say(ASK, "ada", "trip")
        with suppress(httpx2.TransportError):
            assert first.answer(paused, True).status_code == 502
        is_over.set()
        assert second.answer(paused, True).status_code == 409
        server.script += [BOOK_IN_OTHER_WORDS, "Yes."]
        assert second.answer(second.say(ASK, "ada", "trip"), True).json()["content"] == "Yes."
    assert "already booked: 1 to Porto" in system_of(server.requests[-1])
    assert bookings_of(stored, copy) == {"Porto": 1}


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
