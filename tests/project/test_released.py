"""The sixteen lesson files of the first release, unchanged in released/, still work."""

import json

from agent_lessons.testing import Reply
from harness import ROOT, call, of_kind, roots, said, system_of
import pytest

RELEASED = {path.name[:2]: path for path in sorted((ROOT / "tests/released").glob("*.py"))}
BOOKING = '{"city":"Porto","travellers":1,"day":null}'
# For each: the script, what is printed, and what the last request holds after three lines.
LESSONS = {
    "02": ([], "Reply 3.", ["c"]),
    "03": ([], "Reply 3.", ["a", "Reply 1.", "b", "Reply 2.", "c"]),
    "04": ([], "Reply 3.", ["a", "Reply 1.", "b", "Reply 2.", "c"]),
    "05": (["Action: lookup: Porto", *["Answer: 27"] * 3], "27", ["b", "Answer: 27", "c"]),
    "06": (["A.", "B.", call("lookup", city="Faro")], "Reply 4.", ["costs 23 euros"]),
    "07": ([BOOKING] * 3, BOOKING, []),
    "08": (["A.", "B.", call("lookup", city="Faro")], "Reply 4.", ["costs 23 euros"]),
    "09": ([], "Reply 3.", ["c"]),
    "10": ([], "Reply 3.", ["a", "Reply 1.", "b", "Reply 2.", "c"]),
    "11": (["Hi.", '{"facts": ["Is tall"]}'] * 3, "Hi.", ["c"]),
    "12": (["A.", "B.", call("book_ticket", city="Faro")], "Reply 4.", ["did not allow"]),
    "13": (["A.", "B.", call("departures", city="Porto")], "Reply 4.", ["Porto"]),
    "14": (
        ["A.", "B.", call("delegate_task_to_member", member_id="food", task="Lunch?")],
        "Reply 4.",
        ["c"],
    ),
    "15": ([], "Reply 3.", ["Do not answer that"]),
}


@pytest.mark.parametrize("number", LESSONS)
def test_a_released_lesson_chats_and_is_traced(course, server, number):
    script, printed, last_sent = LESSONS[number]
    server.script += script
    result = course.run(RELEASED[number], "a", "b", "c")
    assert result.status == 0, result.err
    assert printed in result.out
    for expected, sent in zip(last_sent[::-1], said(server.requests[-1])[::-1], strict=False):
        assert expected in sent
    assert [root.failed for root in roots(server)] == [False] * 3
    assert len(of_kind(server, "LLM")) == len(server.requests)
    if number == "11":
        assert "Is tall" in system_of(server.requests[-2])


def test_the_released_echo_loop(course):
    assert "hello" in course.run(RELEASED["01"], "hello").out
    assert len(RELEASED) == 16


@pytest.mark.slow
def test_the_released_evals(course, server, real_phoenix):
    course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=real_phoenix.env["PHOENIX_PORT"])
    server.respond = lambda request: " ".join(said(request)[:-1]) + " Lisbon"
    result = course.run(RELEASED["16"], LESSONS_USER="released")
    assert ("1/4" in result.out, "4/4" in result.out, result.status) == (True, True, 0)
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
