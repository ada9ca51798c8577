"""A lesson of the last release runs, once the changelog's steps are taken."""

import re
import subprocess

from harness import ROOT, call, facts, path_of, said
import pytest

RELEASE = "5fdaefb"
CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
IMPORTS = {
    "OpenAIChat": "from agno.models.openai import OpenAIChat",
    "SqliteDb": "from agno.db.sqlite import SqliteDb",
}
RENAMES = {
    "db_file=lesson.db_file": "db_file=str(lesson.db_file)",
    'files("agent_lessons") / "content"': 'files("agent_lessons") / "data"',
    '"-m", "agent_lessons.timetable_server"': '"-m", "agent_lessons.kit.timetable_server"',
}
SCRIPTS = {
    "11": ["Hi.", facts(home="Faro")],
    "12": [call("get_fare", city="Porto")],
    "13": [call("departures", city="Porto")],
    "14": [call("delegate_task_to_member", member_id="food", task="Lunch?")],
    "20": [call("write_plan", cities=["Porto"]), call("book_ticket", city="Porto")],
    "21": ["def f(n): return n * 2"],
    "25": [call("load_skill", name="refunds")],
    "26": [call("search", words="fee")],
}


def upgraded(course, number):
    name = path_of(number).name
    shown = subprocess.run(["git", "show", f"{RELEASE}:{name}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("needs the repository's history")
    source = re.sub(r"(?m)^ +(el)?if doubt :=.*\n.*\n", "", shown.stdout.decode())
    for old, line in IMPORTS.items():
        source = re.sub(rf"(from agent_lessons import .*){old}, (.*)", rf"\1\2\n{line}", source)
    for old, new in RENAMES.items():
        source = source.replace(old, new)
    return course.write(name, source)


def test_the_changelog_has_these_steps():
    assert all(step in CHANGELOG for step in [*IMPORTS.values(), *RENAMES, *RENAMES.values()])


@pytest.mark.slow
@pytest.mark.parametrize("number", ["09", "15", "17", "18", "19", "23", "27", *SCRIPTS])
def test_it_answers_a_line(course, server, number):
    server.script += SCRIPTS.get(number, [])
    result = course.run(upgraded(course, number), "Trains to Porto. f(2) == 4")
    assert (result.status, list(server.script), bool(server.requests)) == (0, [], True), result.err
    assert "Tool failed" not in result.err


def test_lesson_10_shares_its_sessions_with_todays(course, server):
    course.run("10", "one", flags=["--session", "s"])
    course.run(upgraded(course, "10"), "two", flags=["--session", "s"])
    assert said(server.requests[1]) == ["one", "Reply 1.", "two"]
