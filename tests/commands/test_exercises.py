"""Each untouched lesson fails its exercise, each solution passes, and a plausible slip fails."""

import ast
from contextlib import nullcontext
import sys
import tomllib

from agent_lessons import catalog
from agent_lessons.exercises import practice, trial
from agent_lessons.exercises.answers import answers, edited
from agent_lessons.exercises.tasks import EXERCISES
from agent_lessons.kit.errors import LessonError
from harness import ROOT, path_of
import pytest
import warm

LESSONS = [lesson.number for lesson in catalog.originals()[1:]]
ANSWERS = answers()
MISTAKES = tomllib.loads((ROOT / "tests" / "exercise_mistakes.toml").read_text())


def attempts(lesson):
    """Each by its name, as edits to the lesson."""
    right, mistakes = ANSWERS[lesson].edits, MISTAKES[lesson]
    slips = {name: [*right, slip] for name, slip in mistakes.get("slips", {}).items()}
    return {"untouched": [], "right": right, "wrong": mistakes["wrong"], **slips}


def attempt_at(lesson, kind):
    return edited(path_of(lesson).read_text(encoding="utf-8"), attempts(lesson)[kind])


def test_there_is_an_exercise_with_answers_for_each_lesson_from_02_on():
    assert LESSONS == list(MISTAKES) == [f"{n:02}" for n in range(2, 32)]
    everything = LESSONS + [file.number for file in catalog.practice()]
    assert sorted(EXERCISES) == sorted(ANSWERS) == everything


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_answer_and_mistake_still_fits_its_lesson(lesson):
    for kind in attempts(lesson):
        assert ast.parse(attempt_at(lesson, kind) or "").body, kind


def test_solution_shows_the_answer_as_a_diff_and_says_why(course):
    result = course.lessons("solution", "3")
    assert [line for line in result.out.splitlines() if line.startswith(("- ", "+ "))] == [
        "-            reply = ask(client, [*history, question])",
        "+            reply = ask(client, [*history[-4:], question])",
    ]
    assert (result.status, "Why: A turn is two messages" in result.out) == (0, True)
    result = course.lessons("solution", "01")
    assert (result.status, result.err.count("\n"), "02 to 31" in result.err) == (2, 1, True)


def test_solution_still_shows_the_edit_when_the_lesson_was_changed(tmp_path, monkeypatch, capsys):
    (tmp_path / "15-context-budget.py").write_text("WINDOW = 5")
    monkeypatch.setattr(catalog, "ORIGINALS", tmp_path)
    practice.show_solution("15")
    shown = capsys.readouterr()
    assert "-WINDOW = 2\n+WINDOW = 1" in shown.out
    assert "You have changed" in shown.err


@pytest.mark.slow
@pytest.mark.parametrize(("lesson", "kind"), [(n, kind) for n in LESSONS for kind in attempts(n)])
def test_only_the_right_answer_passes(tmp_path, monkeypatch, lesson, kind):
    forking = warm.python("phoenix.client") if lesson == "16" else warm.python()
    monkeypatch.setattr(sys, "executable", forking)
    (file := tmp_path / "answer.py").write_text(attempt_at(lesson, kind), encoding="utf-8")
    refused = nullcontext() if kind == "right" else pytest.raises(trial.MismatchError)
    with trial.trial_of(file) as attempt, refused:
        EXERCISES[lesson].check(attempt)


@pytest.mark.slow
def test_from_the_task_to_a_pass_without_calling_the_learners_endpoint(course, server):
    assert "last two turns" in course.lessons("exercise", "10").out
    failure = course.lessons("check", "10")
    assert failure.status == 1
    assert all(words in failure.out for words in ("Expected", "Yours", "user: one", "Hint:"))

    copy = course.folder / "exercises" / "10-session-history.py"
    copy.write_text(edited(copy.read_text("utf-8"), ANSWERS["10"].edits), "utf-8")
    assert "left as it is" in course.lessons("exercise", "10").err
    assert course.lessons("check", "10").status == 0
    assert "passed" in course.lessons().out
    assert not server.headers
    assert not (course.home / "lessons.db").exists()


def test_a_file_that_crashes_is_named_with_its_line(course):
    (course.folder / "mine.py").write_text("\nprint(missing)")
    result = course.lessons("check", "03", "mine.py")
    assert "mine.py failed: NameError: name 'missing' is not defined (line 2)" in result.err
    assert result.status == 1


def test_a_file_that_hangs_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "TIME_LIMIT", 1)
    (tmp_path / "mine.py").write_text("import time; time.sleep(600)")
    with (
        trial.trial_of(tmp_path / "mine.py") as attempt,
        pytest.raises(LessonError, match="still running"),
    ):
        attempt.run("hi")
