"""Lesson 20, killed and carried on."""

import json
import signal
import threading

from agent_lessons.exercises.scripted import Reply
from harness import call, of_kind, path_of, posix_only, said, system_of, until

CITIES = ["Porto", "Faro", "Braga"]
ASK = "Book Porto, Faro and Braga"


def next_step(request):
    """A model that writes the plan, and books the first city that is still to do."""
    last = said(request)[-1]
    if request["messages"][-1]["role"] != "tool":
        return call("write_plan", cities=CITIES) if last == ASK else "Fine."
    left = [city for city, state in json.loads(last).items() if state == "to do"]
    return call("book_ticket", city=left[0]) if left else "Done."


def bookings(course):
    held = course.bookings()
    assert set(held.values()) <= {1}
    return [city for city in CITIES if city in held]


def stopped_at(course, server, number, how, first=next_step):
    """Send the signal while the lesson waits for the answer to that request."""
    released = threading.Event()
    server.respond = lambda r: first(r) if len(server.requests) < number else str(released.wait(60))
    process = course.launch("20")
    process.stdin.write(f"{ASK}\n".encode())
    process.stdin.flush()
    until(lambda: len(server.requests) == number)
    process.send_signal(how)
    shown = process.communicate()[1].decode()
    released.set()
    server.respond = next_step
    return shown


def test_the_list_is_shown_as_it_changes_and_is_in_the_next_system_prompt(course, server):
    server.respond = next_step
    result = course.run("20", ASK, "Thanks")
    assert said(server.requests[1])[-1] == '{"Porto": "to do", "Faro": "to do", "Braga": "to do"}'
    assert 'Result: {"Porto": "done", "Faro": "done", "Braga": "to do"}' in result.err
    assert "Porto" not in system_of(server.requests[3])
    assert '"Braga": "done"' in system_of(server.requests[5])
    course.run("20", flags=["--continue"])
    assert (bookings(course), len(server.requests)) == (CITIES, 6)


@posix_only
def test_after_kill_9_no_finished_tool_runs_twice(stored, server):
    request_number = 3
    stopped_at(stored, server, request_number, signal.SIGKILL)
    assert stored.run("20", flags=["--continue"]).out == "Done.\n"
    assert bookings(stored) == CITIES
    assert said(server.requests[request_number]) == said(server.requests[request_number - 1])
    assert of_kind(server, "LLM")[-1].trace_id == stored.turns()[-1].trace_id


@posix_only
def test_after_ctrl_c_a_new_run_is_sent_the_line_and_the_list(course, server):
    assert 'book_ticket(city="Porto") did run' in stopped_at(course, server, 3, signal.SIGINT)
    course.run("20", flags=["--continue"])
    assert said(server.requests[3]) == [ASK]
    assert '{"Porto": "done", "Faro": "to do", "Braga": "to do"}' in system_of(server.requests[3])
    assert bookings(course) == CITIES


@posix_only
def test_a_kill_between_a_booking_and_its_checkpoint_books_nothing_twice(course, server):
    server.respond = next_step
    line = '    todo[city] = "done"'
    source = path_of("20").read_text(encoding="utf-8")
    dying = source.replace(line, f"    __import__('signal').raise_signal(9)\n{line}")
    course.run(course.write(path_of("20").name, dying), ASK)
    assert bookings(course) == ["Porto"]
    assert 'Tool: book_ticket(city="Porto")' in course.run("20", flags=["--continue"]).err
    assert bookings(course) == CITIES


def test_a_city_that_was_asked_for_is_booked_once_even_with_no_plan(course, server):
    porto = call("book_ticket", city="porto")
    server.script += [porto, call("write_plan", cities=CITIES), porto, porto]
    course.run("20", ASK)
    assert json.loads(said(server.requests[1])[-1]) == {"Porto": "done"}
    assert json.loads(said(server.requests[4])[-1])["Porto"] == "done"
    assert bookings(course) == ["Porto"]


def test_a_city_that_the_user_did_not_name_is_neither_planned_nor_booked(course, server):
    server.script += [
        call("write_plan", cities=["Porto", "Faro"]),
        call("book_ticket", city="Faro"),
        call("write_plan", cities=["Porto", "Madrid"]),
        call("write_plan", cities=["Porto"]),
        call("book_ticket", city="Porto"),
    ]
    course.run("20", "Book porto and madrid.")
    for refused in server.requests[1:3]:
        assert "did not ask for Faro" in said(refused)[-1]
    assert "no trains go to Madrid" in said(server.requests[3])[-1]
    assert bookings(course) == ["Porto"]


def test_a_new_plan_drops_what_was_left_and_keeps_what_was_done(course, server):
    server.script += [call("write_plan", cities=CITIES), call("book_ticket", city="Porto"), "More?"]
    server.script += [call("write_plan", cities=["Porto", "Coimbra"])]
    course.run("20", ASK, "No, Coimbra in place of the other two")
    assert json.loads(said(server.requests[4])[-1]) == {"Porto": "done", "Coimbra": "to do"}


def test_after_a_failed_turn_and_one_more_line_it_says_what_is_left(stored, server):
    server.script += [call("write_plan", cities=CITIES), call("book_ticket", city="Porto")]
    server.script += [Reply("boom", status=400), "Hello."]
    stored.run("20", ASK, "Hello")
    assert "Still to book: Faro, Braga." in stored.run("20", flags=["--continue"]).err
    assert (bookings(stored), len(server.requests)) == (["Porto"], 4)
