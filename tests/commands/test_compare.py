"""tools/compare.py runs the real lesson files side by side."""

import json

from agent_lessons.debugger.compare import screen
from agent_lessons.exercises.scripted import Reply
from agent_lessons.record.record import Turn
from harness import ROOT, facts, said, system_of
from in_process import lessons
import pytest


def compare(course, *arguments, **settings):
    return lessons(course, "compare", *arguments, **settings)


def test_the_default_screen_fits_80_columns_and_stores_nothing(course, server):
    result = compare(course, COLUMNS="80")
    assert result.status == 0
    assert max(map(len, result.out.splitlines())) <= 80
    third = result.out.split("Turn 3: Make it funnier")[1].split("Input tokens by turn")[0]
    left, right = (
        "\n".join(line[side] for line in third.splitlines())
        for side in (slice(40), slice(40, None))
    )
    assert "- 4 earlier messages, not sent" in left
    assert "haiku" not in left
    assert "↻ user      My name is Ada." in right
    assert ("Reply 5." in left) and ("Reply 6." in right)
    bars = [line for line in result.out.split("by turn")[1].splitlines() if "█" in line]
    stateless, stateful = (
        [b[side].count("█") for b in bars] for side in (slice(40), slice(40, 80))
    )
    assert stateless[0] == stateful[0] < stateful[1] < stateful[2]  # one scale for every turn
    assert result.out.count("/redirects/traces/") == 6
    assert {span.project for span in server.spans} == {"09-basic-agent", "10-session-history"}
    assert not (course.home / "lessons.db").exists()


def test_a_long_reply_is_shortened_and_names_that_start_alike_are_told_apart(capsys):
    reply = "\n".join(f"Line {number}." for number in range(1, 41))
    turn = Turn("hi", reply, (), link="http://phoenix/1")
    screen.show_turn(("notes_a", "notes_b"), 1, (turn, turn), new_session=False)
    shown = capsys.readouterr().out
    assert ("Line 12." in shown, "Line 13." in shown) == (True, False)
    assert "and 28 more lines, in the trace" in shown
    assert [line.split()[0] for line in shown.splitlines() if "://" in line] == [
        "notes_a",
        "notes_b",
    ]


@pytest.mark.parametrize(("pair", "sent"), [("02 03", [2, 4]), ("04 09", [4, 2])])
def test_it_works_across_sdks(course, pair, sent):
    result = json.loads(compare(course, *pair.split(), "--say", "a", "--say", "b", "--json").out)
    assert [name[:2] for name in result["lessons"]] == pair.split()
    assert [len(side["calls"][0]["messages"]) for side in result["turns"][1]["results"]] == sent


def test_a_fact_survives_a_new_session_in_11_and_not_in_10(course, server):
    server.respond = lambda request: facts(home="Faro") if "response_format" in request else "OK."
    result = compare(
        course, "10", "11", "--say", "I live in Faro", "--say", "/new", "--say", "Where?"
    )
    ten, eleven = (r for r in server.requests if said(r) == ["Where?"] and r.get("stream"))
    assert "Faro" not in system_of(ten)
    assert "Faro" in system_of(eleven)
    second = result.out.split("Turn 2, in a new session")[1]
    assert "home: Faro" in " ".join(line[40:].strip() for line in second.splitlines())


def test_one_climbs_and_one_levels_off(course, server):
    server.respond = lambda _: "Fine, thank you. " * 12
    result = compare(course, "10", "15", "--json", *["--say", "How are you?"] * 12)
    turns = json.loads(result.out)["turns"]
    climbs, levels = ([turn["results"][side]["tokens_in"] for turn in turns] for side in (0, 1))
    assert climbs == sorted(set(climbs))
    assert max(levels[8:]) <= max(levels[:8])


def test_a_failed_turn_is_shown_on_a_plain_console(course, server):
    server.script += [Reply("no", status=401), "[/bold] \x1b[2J"]
    result = course.script(ROOT / "tools" / "compare.py", "--say", "hi", PYTHONIOENCODING="ascii")
    assert "(401:" in result.out
    assert "[/bold] \\x1b[2J" in result.out
    assert "# " in result.out
    assert result.status == 1


@pytest.mark.parametrize(
    "arguments", [["09"], ["09", "99"], ["01", "02"], ["--say", " "], ["--say", "/sent"]]
)
def test_wrong_usage_is_one_message(course, arguments):
    result = compare(course, *arguments)
    assert (result.status, len(result.err.splitlines())) == (2, 1)
