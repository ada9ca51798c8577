"""/why gives one verdict, with its evidence, and calls no model."""

from agent_lessons.scripted import Reply
from harness import facts


def test_never_said_sent_and_no_history(course, server):
    err = course.run(
        "09", "Seat 47", "Is it seat 47?", "/why zebra", "/why seat 47", "/why IS IT"
    ).err
    assert "Never said." in err
    assert "Not sent. This lesson has no history" in err
    assert "you, in turn 1: Seat 47" in err
    assert "lesson 10" in err
    assert "Sent. It was in message 2 of 2" in err
    assert len(server.requests) == 2


def test_it_works_in_a_lesson_with_its_own_loop(course):
    assert "Sent. It was in message 1 of 3" in course.run("03", "Seat 47", "Seat?", "/why 47").err


def test_another_session_of_mine_but_never_another_users(course):
    course.run("10", "Seat 47", flags=["--session", "monday"])
    course.run("10", "Seat 99", flags=["--user", "bo"])
    err = course.run("10", "Seat?", "/why 47", "/why 99").err
    assert "Not sent. It was said in another session." in err
    assert "you, in session monday of 10-session-history: Seat 47" in err
    assert "Never said." in err


def test_out_of_the_window_names_the_line_to_change(course):
    err = course.run("15", "Seat 47", "two", "three", "Seat?", "/why 47").err
    assert "It fell out of the window of 2 turns" in err
    assert "num_history_runs=WINDOW" in err


def test_not_kept_as_a_memory(course, server):
    server.script += ["Hi.", facts("Is tall"), "No idea.", facts()]
    err = course.run("11", "I am tall, in seat 47", "/new", "Seat?", "/why 47", "/why tall").err
    assert "Not sent. It was not kept as a memory." in err
    assert "Sent. It was in message 1 of 2" in err


def test_said_in_a_turn_that_failed(course, server):
    server.script.append(Reply("boom", status=500))
    assert "That turn failed" in course.run("10", "Seat 47", "Seat?", "/why 47").err
