"""Each untouched lesson fails its exercise, each solution passes, and a plausible slip fails."""

import tomllib

from agent_lessons.course.exercises import trial
from agent_lessons.course.exercises.tasks import EXERCISES
from agent_lessons.errors import LessonError
from harness import ROOT, path_of
import pytest

ANSWERS = tomllib.loads((ROOT / "tests" / "exercise_answers.toml").read_text())


def answer(file, edits):
    source = file.read_text(encoding="utf-8")
    for old, new in edits:
        assert source.count(old) == 1
        source = source.replace(old, new)
    file.write_text(source, encoding="utf-8")


def test_there_is_an_exercise_with_answers_for_each_lesson_from_02_to_15():
    assert list(EXERCISES) == list(ANSWERS) == [f"{n:02}" for n in range(2, 16)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["untouched", "right", "wrong"])
@pytest.mark.parametrize("lesson", EXERCISES)
def test_only_a_right_answer_passes(tmp_path, lesson, kind):
    file = tmp_path / "answer.py"
    file.write_bytes(path_of(lesson).read_bytes())
    answer(file, ANSWERS[lesson].get(kind, []))
    with trial.trial_of(file) as attempt:
        if kind == "right":
            assert EXERCISES[lesson].check(attempt) is None
        else:
            with pytest.raises(
                (trial.MismatchError, LessonError) if lesson == "07" else trial.MismatchError
            ):
                EXERCISES[lesson].check(attempt)


def test_from_the_task_to_a_pass_without_calling_the_learners_endpoint(course, server):
    assert "last two turns" in course.lessons("exercise", "10").out
    failure = course.lessons("check", "10")
    assert failure.status == 1
    assert all(words in failure.out for words in ("Expected", "Yours", "user: one", "Hint:"))

    answer(course.folder / "exercises" / "10-session-history.py", ANSWERS["10"]["right"])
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
