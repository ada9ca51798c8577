"""Each project and case fails as given. Two right answers pass, and each rule has a wrong one."""

import difflib
import re
import tomllib

from agent_lessons import catalog
from agent_lessons.exercises import practice, trial
from agent_lessons.exercises.answers import answers, edited
from harness import ROOT
import pytest

GIVEN = {file.number: file.path.read_text(encoding="utf-8") for file in catalog.practice()}
SOLVED = {name: edited(source, answers()[name].edits) for name, source in GIVEN.items()}
ATTEMPTS = tomllib.loads((ROOT / "tests" / "practice_attempts.toml").read_text(encoding="utf-8"))
WRONG = [(name, slip) for name in GIVEN for slip in ATTEMPTS[name]["wrong"]]
pytestmark = pytest.mark.usefixtures("forking")


def complaint(name, source, folder):
    """A project's hint, or what a case says to look at. None if it passes."""
    (file := folder / "answer.py").write_text(source, encoding="utf-8")
    with trial.trial_of(file) as attempt:
        try:
            practice.EXERCISES[name].check(attempt)
        except trial.MismatchError as mismatch:
            print(mismatch.what, mismatch.expected, mismatch.found, sep="\n")
            return mismatch.hint or mismatch.what
    return None


@pytest.mark.parametrize("name", catalog.PROJECTS.values())
def test_a_project_takes_30_to_80_lines_and_each_rule_has_a_wrong_answer(name):
    changes = difflib.ndiff(GIVEN[name].splitlines(), SOLVED[name].splitlines())
    assert 30 <= sum(line.startswith("+") for line in changes) <= 80
    rules = {f"Rule {number}" for number in re.findall(r"(?m)^(\d)\. ", GIVEN[name])}
    assert {words.partition(".")[0] for words, *_ in ATTEMPTS[name]["wrong"].values()} == rules


def test_every_attempt_still_fits_its_answer():
    for name, slip in WRONG:
        assert edited(SOLVED[name], ATTEMPTS[name]["wrong"][slip][1:]), (name, slip)


@pytest.mark.slow
@pytest.mark.parametrize("name", GIVEN)
def test_it_fails_as_given_and_two_different_answers_pass(tmp_path, name):
    assert complaint(name, GIVEN[name], tmp_path)
    assert complaint(name, SOLVED[name], tmp_path) is None
    assert complaint(name, edited(SOLVED[name], ATTEMPTS[name]["other"]), tmp_path) is None


@pytest.mark.slow
@pytest.mark.parametrize(("name", "slip"), WRONG)
def test_a_wrong_answer_fails_for_its_own_mistake(tmp_path, name, slip):
    words, *edits = ATTEMPTS[name]["wrong"][slip]
    assert words in complaint(name, edited(SOLVED[name], edits), tmp_path)


def test_the_commands_serve_a_project(course):
    assert "exercises" in course.lessons("exercise", "P3").out
    failure = course.lessons("check", "p3", COLUMNS="200")
    assert (failure.status, failure.out.count("Hint: Rule 1. Cut each page")) == (1, 1)
    assert "+def search(question):" in course.lessons("solution", "p3").out
    course.write("exercises/p3-help-pages.py", SOLVED["p3"])
    assert course.lessons("check", "p3").status == 0
    [row] = [line for line in course.lessons().out.splitlines() if line.startswith("p3")]
    assert row.rstrip().endswith("passed")


def test_why_in_c4_finds_the_note_and_advises_nothing_that_the_case_forbids(course):
    [case] = [file for file in catalog.practice() if file.number == "c4"]
    result = course.run(case.path, *case.turns_to_try, "/why 5 euros")
    shown = " ".join((result.out + result.err).split())
    assert "Not retrieved" in shown
    assert not re.search("more passages|threshold", shown)
