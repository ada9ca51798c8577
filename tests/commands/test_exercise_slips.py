"""An answer that is nearly right fails its check."""

from agent_lessons.exercises import trial
from agent_lessons.exercises.tasks import EXERCISES
from harness import path_of
import pytest
from test_exercises import ANSWERS, MISTAKES, answer

SLIPS = [(lesson, name) for lesson in MISTAKES for name in MISTAKES[lesson].get("slips", {})]


@pytest.mark.slow
@pytest.mark.usefixtures("forking")
@pytest.mark.parametrize(("lesson", "slip"), SLIPS)
def test_a_solution_with_a_slip_fails(tmp_path, lesson, slip):
    file = tmp_path / "answer.py"
    file.write_bytes(path_of(lesson).read_bytes())
    answer(file, [*ANSWERS[lesson].edits, MISTAKES[lesson]["slips"][slip]])
    with trial.trial_of(file) as attempt, pytest.raises(trial.MismatchError):
        EXERCISES[lesson].check(attempt)
