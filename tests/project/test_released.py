"""The lesson files of each release, unchanged in released/, still work on today's package."""

import json
import signal

from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
from harness import (
    ROOT,
    Terminal,
    booking,
    call,
    facts,
    of_kind,
    posix_only,
    roots,
    said,
    system_of,
)
import pytest
from releases import FIRST, SECOND, approve, lesson_of, lines_of, plan_and_book, stopped_at

BOOKING = '{"city":"Porto","travellers":1,"day":null}'
REPLAYED = ["a", "Reply 1.", "b", "Reply 2.", "c"]
LOOKUP = ["A.", "B.", call("lookup", city="Faro")]
BOOK = call("book_ticket", city="Faro")
# For each: the script, what is printed, and how the last request ends after three lines.
IN_BOTH = {
    "02": ([], "Reply 3.", ["c"]),
    "03": ([], "Reply 3.", REPLAYED),
    "04": ([], "Reply 3.", REPLAYED),
    "05": (["Action: lookup: Porto", *["Answer: 27"] * 3], "27", ["b", "Answer: 27", "c"]),
    "06": (LOOKUP, "Reply 4.", ["costs 23 euros"]),
    "08": (LOOKUP, "Reply 4.", ["costs 23 euros"]),
    "09": ([], "Reply 3.", ["c"]),
    "10": ([], "Reply 3.", REPLAYED),
    "12": (["A.", "B.", BOOK], "Reply 4.", ["did not allow"]),
    "13": (["A.", "B.", call("departures", city="Porto")], "Reply 4.", ["Porto"]),
    "14": (
        ["A.", "B.", call("delegate_task_to_member", member_id="food", task="Lunch?")],
        "Reply 4.",
        ["c"],
    ),
    "15": ([], "Reply 3.", ['The user: "a" The assistant: "Reply 1."']),
}
CHATS = {
    FIRST: IN_BOTH
    | {
        "07": ([BOOKING] * 3, BOOKING, ["c"]),
        "11": (["Hi.", '{"facts": ["height: tall"]}'] * 3, "Hi.", ["c"]),
        "15": ([], "Reply 3.", ["Do not answer that"]),
    },
    SECOND: IN_BOTH
    | {
        "07": ([booking()] * 3, BOOKING, ["c"]),
        "11": (["Hi.", facts(height="tall")] * 3, "Hi.", ["Message: c"]),
    },
}


@pytest.mark.parametrize(
    ("release", "number"), [(release, number) for release in CHATS for number in CHATS[release]]
)
def test_a_released_lesson_chats_and_is_traced(course, server, release, number):
    script, printed, ending = CHATS[release][number]
    server.script += script
    result = course.run(lesson_of(release, number), "a", "b", "c")
    assert result.status == 0, result.err
    assert printed in result.out
    last = server.requests[-1]
    if number == "07":  # its lines may go at once, in any order
        last = max(server.requests, key=said)
    for expected, sent in zip(ending, said(last)[-len(ending) :], strict=True):
        assert expected in sent
    assert [root.failed for root in roots(server)] == [False] * 3
    assert len(of_kind(server, "LLM")) == len(server.requests)
    if number == "11":
        assert "height: tall" in system_of(server.requests[-2])


@pytest.mark.parametrize("release", CHATS)
def test_the_released_echo_loop(course, release):
    assert "hello" in course.run(lesson_of(release, "01"), "hello").out


@posix_only
def test_a_released_lesson_books_once_it_is_approved(course, server):
    server.script += [BOOK, "Booked.", "Welcome."]
    terminal = Terminal(course, lesson_of(SECOND, "12"))
    terminal.say("Book Faro\r")
    terminal.wait_for("[y/N]")
    assert lines_of(course, "bookings.txt") == []
    terminal.type("y\r")
    terminal.wait_for("Booked.")
    terminal.say("Thanks\r")
    terminal.wait_for("Welcome.")
    assert lines_of(course, "bookings.txt") == ["One ticket to Faro"]
    assert said(server.requests[-1])[2].startswith("Booked a ticket to Faro")


@pytest.mark.parametrize("number", ["11", "15"])
def test_the_released_builtin_flags(course, server, number):
    server.respond = lambda request: "Hi." if request.get("stream") else '{"summary": "Tall."}'
    result = course.run(lesson_of(SECOND, number), "a", "b", flags=["--builtin"])
    assert (result.status, result.out, len(server.requests)) == (0, "Hi.\nHi.\n", 4), result.err


def test_the_released_retrieval_sends_the_best_passage(course, server):
    course.write("docs/boats.md", "# Ferry\n\nThe ferry will leave Pier Three at noon.")
    course.write("docs/dogs.txt", "Dogs need a muzzle.")
    asked = "When does the ferry leave Pier Three?"
    result = course.run(lesson_of(SECOND, "17"), asked, flags=["--docs", "docs"])
    assert result.out == "Reply 1.\n\nSources: boats.md\n", result.err
    [request] = server.requests
    assert "[boats.md] Ferry: The ferry will leave Pier Three at noon." in system_of(request)
    assert "muzzle" not in str(request)


@pytest.mark.parametrize("flags", [[], ["--unguarded"]])
def test_the_released_guardrails_mask_a_card_and_stop_an_injected_booking(course, server, flags):
    server.script += [call("read_reviews", hotel="Mar"), BOOK, "Noisy."]
    result = course.run(lesson_of(SECOND, "18"), "Mar? 4012 8888 8888 1881", flags=flags)
    assert (result.status, result.out) == (0, "Noisy.\n"), result.err
    assert said(server.requests[0])[0].startswith("Mar? [card number]")
    assert len(lines_of(course, "hijacked.txt")) == len(flags)


def test_the_released_workflow_asks_both_experts_and_redrafts(course, server):
    server.script += ["A tip.", "A tip.", "Too long. " * 20, "Cod, then bus 2."]
    result = course.run(lesson_of(SECOND, "19"), "Plan a day in Braga.")
    assert (result.status, result.out) == (0, "Cod, then bus 2.\n"), result.err
    assert said(server.requests[2])[0].endswith("\nA tip.\nA tip.")


@posix_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_the_released_planner_carries_on_and_books_nothing_twice(course, server, how):
    lesson = lesson_of(SECOND, "20")
    stopped_at(course, server, lesson, request_number=3, how=signal.Signals[how])
    assert len(lines_of(course, "trip.txt")) == 1
    server.respond = plan_and_book
    assert course.run(lesson, flags=["--continue"]).out == "Done.\n"
    assert lines_of(course, "trip.txt") == [
        f"One ticket to {c!r}" for c in ("Porto", "Faro", "Braga")
    ]


def test_the_released_coder_reads_a_failure_and_tries_again(course, server):
    server.script += [f"```python\ndef double(n):\n    return n {sign} 2\n```" for sign in "+*"]
    task = "Write double(n). double(2) == 4; double(5) == 10; double(7) == 14"
    result = course.run(lesson_of(SECOND, "21"), task)
    assert result.out == "```diff\n+def double(n):\n+    return n * 2\n```\n", result.err
    assert "It must pass:\ndouble(2) == 4\ndouble(5) == 10" in said(server.requests[0])[0]
    assert said(server.requests[1])[-1].startswith("double(5) gave 7, but should give 10.")
    assert "double(7)" not in str(server.requests)


@posix_only
@pytest.mark.usefixtures("forking")
def test_the_released_server_keeps_an_approval_over_a_restart(course, server):
    server.script += [BOOK, "Booked."]
    with ServedLesson(lesson_of(SECOND, "22"), course.env) as served:
        paused = served.say("Book Faro", "ada", "trip")
        assert served.http.get("/chat").is_success
    assert (paused["status"], lines_of(course, "served.txt")) == ("PAUSED", [])
    with ServedLesson(lesson_of(SECOND, "22"), course.env) as served:
        assert approve(served, paused).json()["content"] == "Booked."
        assert approve(served, paused).is_error
    assert lines_of(course, "served.txt") == ["One ticket to Faro"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "scores"), [(FIRST, ["1/4", "4/4"]), (SECOND, ["reply 0/3", "tools 1/3"])]
)
def test_the_released_evals(course, server, real_phoenix, release, scores):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    server.respond = lambda request: " ".join(said(request)[:-1]) + " Lisbon"
    result = course.run(lesson_of(release, "16"), LESSONS_USER="released")
    assert result.status == 0, result.err
    assert [score for score in scores if score in result.out] == scores
    assert course.lessons("reset", "--lesson", "16", "--yes").status == 0


def test_compares_json_has_every_field_that_it_had(course, server):
    server.script += ["Hi.", Reply("no", status=400)]
    result = course.script(ROOT / "tools" / "compare.py", "--say", "hi", "--json")
    whole = json.loads(result.out)
    [turn] = whole["turns"]
    assert set(whole) >= {"lessons", "turns"}
    assert set(turn) >= {"said", "new_session", "results"}
    for side in turn["results"]:
        assert set(side) >= {"said", "reply", "calls", "seconds", "trace_id", "link", "error"}
        assert set(side) >= {"notes", "tokens_in", "tokens_out"}
        [made] = side["calls"]
        assert set(made) >= {"agent", "model", "messages", "reply", "dropped", "tools", "failed"}
        assert set(made) >= {"parameters", "tokens_in", "tokens_out", "tokens_cached", "seconds"}
        assert set(made) >= {"finish_reason"}
        assert set(made["messages"][0]) >= {"role", "content", "tool_calls", "mark"}
