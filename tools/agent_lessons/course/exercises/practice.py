"""`lessons exercise` and `lessons check`."""

from pathlib import Path
import textwrap

from agent_lessons import console
from agent_lessons.console import out
from agent_lessons.course import catalog
from agent_lessons.course.catalog import LessonFile
from agent_lessons.course.exercises.tasks import EXERCISES, Exercise
from agent_lessons.course.exercises.trial import MismatchError, trial_of
from agent_lessons.errors import UsageError
from agent_lessons.storage import progress
from agent_lessons.text import printable
from rich.table import Table
from rich.text import Text

FOLDER = Path("exercises")


def hand_out(number: str) -> int:
    lesson, exercise = _find(number)
    copy = FOLDER / lesson.path.name
    FOLDER.mkdir(exist_ok=True)
    header = textwrap.fill(
        f"Exercise: {exercise.task}", 100, initial_indent="# ", subsequent_indent="# "
    )
    try:
        with copy.open("x", encoding="utf-8") as file:
            file.write(f"{header}\n{lesson.path.read_text(encoding='utf-8')}")
    except FileExistsError:
        console.note(f"{copy} is already there, and was left as it is.")
    out.print(f"Exercise {lesson.number}: {exercise.task}\n", style="bold")
    out.print(f"Edit   {copy}\nRun    lessons run {copy}\nCheck  lessons check {lesson.number}")
    return 0


def check(number: str, file: Path | None, home: Path) -> int:
    lesson, exercise = _find(number)
    file = file or FOLDER / lesson.path.name
    if not file.is_file():
        raise UsageError(f"There is no {file}. `lessons exercise {lesson.number}` makes a start.")
    try:
        with console.working(f"Running {file} against a scripted model"), trial_of(file) as trial:
            exercise.check(trial)
    except MismatchError as mismatch:
        out.print(f"Not yet. Look at {mismatch.what}.", style="bold red")
        table = Table("Expected", "Yours", box=None, expand=True, pad_edge=False)
        for column in table.columns:
            column.ratio, column.overflow = 1, "fold"
        table.add_row(_shown(mismatch.expected), _shown(mismatch.found))
        out.print(table)
        out.print(f"\nTask: {exercise.task}\nHint: {exercise.hint}")
        return 1
    progress.record(home, lesson.name, "passed")
    out.print(f"Exercise {lesson.number} passed.", style="bold green")
    return 0


def _find(number: str) -> tuple[LessonFile, Exercise]:
    lesson = catalog.original(number)
    if lesson.number not in EXERCISES:
        raise UsageError(f"Lesson {lesson.number} has no exercise. Choose from 02 to 15.")
    return lesson, EXERCISES[lesson.number]


def _shown(value: object) -> Text:
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value)
    return Text(printable(text)) if text else Text("(nothing)", "dim")
