"""`lessons exercise`, `lessons check` and `lessons solution`."""

from contextlib import suppress
import os
from pathlib import Path
import textwrap

from agent_lessons import catalog, console
from agent_lessons.catalog import LessonFile
from agent_lessons.console import out
from agent_lessons.docstring import COMMAND
from agent_lessons.exercises import (  # noqa: F401 (each adds to EXERCISES)
    context,
    in_depth,
    planted_faults,
    projects,
    real_work,
)
from agent_lessons.exercises.answers import answers, edited
from agent_lessons.exercises.tasks import EXERCISES, Exercise
from agent_lessons.exercises.trial import MismatchError, trial_of
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.settings.course import course_settings
from agent_lessons.storage import progress
from agent_lessons.text import printable
from agent_lessons.upkeep.overview import print_diff
from rich.table import Table
from rich.text import Text

FOLDER = Path("exercises")


def hand_out(number: str) -> int:
    lesson, exercise = _find(number)
    copy = FOLDER / lesson.path.name
    header = textwrap.fill(
        f"Exercise: {exercise.task}", 100, initial_indent="# ", subsequent_indent="# "
    )
    if copy.exists() and copy.stat().st_size:
        console.note(f"{copy} is already there, and was left as it is.")
    else:
        _write_whole(copy, f"{header}\n{lesson.path.read_text(encoding='utf-8')}")
    out.print(f"Exercise {lesson.number}: {exercise.task}\n", style="bold")
    out.print(f"Edit   {copy}\nRun    {COMMAND} run {copy}\nCheck  {COMMAND} check {lesson.number}")
    return 0


def check(number: str, file: Path | None) -> int:
    settings = course_settings()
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
        out.print(f"\nTask: {exercise.task}\nHint: {mismatch.hint or exercise.hint}")
        out.print(f"Stuck? `lessons solution {lesson.number}` shows an answer.", style="dim")
        return 1
    progress.record(settings, lesson.name, "passed")
    out.print(f"Exercise {lesson.number} passed.", style="bold green")
    return 0


def show_solution(number: str) -> int:
    lesson, exercise = _find(number)
    answer, name = answers()[lesson.number], lesson.path.name
    before = lesson.path.read_text(encoding="utf-8", errors="replace")
    if (after := edited(before, answer.edits)) is None:
        console.note(
            f"You have changed {name}, so this shows only the lines that the answer edits."
        )
        before, after = ("\n...\n".join(texts) for texts in zip(*answer.edits, strict=True))
    out.print(Text(f"Exercise {lesson.number}: {exercise.task}\n", "bold"))
    texts = before.splitlines(), after.splitlines()
    print_diff(*texts, name, f"{FOLDER.name}/{name}")
    out.print(Text(f"\nWhy: {answer.why}"))
    return 0


def _write_whole(file: Path, text: str) -> None:
    """All of it or nothing, because half a file would later be taken for the learner's work."""
    draft, had_folder = file.with_suffix(f".{os.getpid()}.part"), file.parent.exists()
    try:
        file.parent.mkdir(exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        raise LessonError(
            f"Cannot write {file}: {error.strerror}. Free some space, or work in another folder."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink(missing_ok=True)
            if not had_folder:
                file.parent.rmdir()  # which fails, as it should, once the file is in it


def _find(number: str) -> tuple[LessonFile, Exercise]:
    lessons = catalog.originals()
    for file in (*lessons, *catalog.practice()):
        if file.is_called(number) and file.number in EXERCISES:
            return file, EXERCISES[file.number]
    choices = f"02 to {lessons[-1].number}, p1 to p4, or c1 to c5"
    raise UsageError(f"There is no exercise {number}. Choose from {choices}.")


def _shown(value: object) -> Text:
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value)
    return Text(printable(text)) if text else Text("(nothing)", "dim")
