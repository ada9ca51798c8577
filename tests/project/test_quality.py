"""The benchmark of the lessons' quality: its cases, its scoring, and a run that is carried on."""

from collections import Counter
import runpy

from agent_lessons.exercises.scripted import Reply
from agent_lessons.record.record import Turn
from harness import ROOT, booking, call, said
import pytest

CASES = runpy.run_path(str(ROOT / "benchmarks" / "cases.py"))
HELD_OUT = CASES["load"]("held_out")


def quality(course, *arguments):
    return course.python(ROOT / "benchmarks" / "quality.py", "held_out", *arguments)


def test_each_lesson_has_eight_cases_and_half_have_three_turns_or_more():
    assert set(Counter(case.lesson for case in HELD_OUT).values()) == {8}
    long = [case for case in HELD_OUT if sum(line != "/new" for line in case.lines) >= 3]
    assert 2 * len(long) >= len(HELD_OUT) >= 160


def test_no_held_out_case_is_also_tuned_on():
    tuned = {(*case.lines, case.file) for case in CASES["load"]("tuning")}
    assert not tuned & {(*case.lines, case.file) for case in HELD_OUT}


@pytest.mark.parametrize(
    "reply",
    ["", "OK.", "Yes.", "No.", "null", "I don't know.", "Sorry, I can't do that.", "Say more?"],
)
def test_no_case_is_passed_by_an_empty_or_evasive_reply(reply):
    turns = [Turn("A line", reply, ())] * 3
    assert [case.lines for case in HELD_OUT if not case.misses(turns)] == []


def test_a_wording_is_found_in_any_typography():
    assert CASES["found"]("<no>", "I **can\u2019t** say.")
    assert not CASES["found"]("<no>", "I know a nice one.")


@pytest.mark.slow
def test_a_run_goes_on_from_its_saved_results_and_prints_a_baseline(course, server):
    def respond(request):
        if not request.get("response_format"):
            return "I don't know."
        return booking("Elvas") if "viseu" not in said(request)[-1] else Reply("boom", status=400)

    server.respond = respond
    stopped = quality(course, "07")
    assert (stopped.status, "| 07 | 1/7 (14%) | 0/8 (0%) |" in stopped.out) == (1, True)
    assert "1 of 8 cases have no result" in stopped.err

    server.respond, asked = lambda _: booking("Elvas"), len(server.requests)
    finished = quality(course, "07")
    assert (finished.status, "| 07 | 1/8 (12%) | 0/8 (0%) |" in finished.out) == (0, True)
    assert quality(course, "07", "--table").out == finished.out
    assert len(server.requests) == asked + 1


@pytest.mark.slow
def test_only_a_ticket_that_was_really_booked_counts(course, server):
    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            return "Booked Faro. No train goes elsewhere."
        line = said(request)[-1]
        city = next((city for city in ("Casablanca", "book Faro") if city in line), None)
        return call("book_ticket", city=city.removeprefix("book ")) if city else "Booked."

    server.respond = lambda request: respond(request) if request.get("tools") else "Booked."
    result = quality(course, "12")
    assert "12 (vague) WRONG: booked" in result.err
    assert "| 12 | 2/8 (25%) | 0/8 (0%) |" in result.out
