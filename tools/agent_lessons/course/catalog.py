"""Finds the lesson files: in the current folder, in a checkout, or inside an installed package."""

from dataclasses import dataclass
from pathlib import Path
import re

from agent_lessons.errors import UsageError
from agent_lessons.material.docstring import read_docstring, try_turns

PACKAGE = Path(__file__).resolve().parents[1]
_BUNDLED = PACKAGE / "bundled"  # put there when a wheel is built
ORIGINALS = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parents[1]


@dataclass(frozen=True)
class LessonFile:
    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def number(self) -> str:
        return self.name[:2]

    @property
    def idea(self) -> str:
        return read_docstring(self.path).partition("\n")[0].split(": ", 1)[-1].rstrip(".")

    @property
    def turns_to_try(self) -> list[str]:
        return try_turns(read_docstring(self.path))


def originals() -> list[LessonFile]:
    return [LessonFile(path) for path in sorted(ORIGINALS.glob("[0-9][0-9]-*.py"))]


def original(number: str) -> LessonFile:
    """The course's own lesson, by its number or its name."""
    for lesson in originals():
        if number.zfill(2) in (lesson.number, lesson.name, lesson.path.name):
            return lesson
    raise UsageError(f"There is no lesson {number}. Give a number from 01 to {lesson.number}.")


def find(which: str) -> LessonFile:
    """A file, or a lesson's number. A copy of that lesson in the current folder comes first."""
    if not re.fullmatch(r"\d+", which) and Path(which).is_file():
        return LessonFile(Path(which).resolve())
    lesson = original(which)
    here = Path(lesson.path.name)
    return LessonFile(here.resolve()) if here.is_file() else lesson


def course_folder() -> Path:
    """Where .env is looked for, after the current folder."""
    return ORIGINALS
