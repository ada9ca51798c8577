"""Finds the lesson files: in the current folder, in a checkout, or inside an installed package."""

from pathlib import Path
import re

from agent_lessons.docstring import ORIGINALS, PACKAGE, LessonFile, lessons_in
from agent_lessons.kit.errors import UsageError

__all__ = ["ORIGINALS", "PACKAGE", "LessonFile"]

# What the package has to know about particular lessons.
NO_CHAT = ("01-echo-loop", "16-evals", "22-serving")
KEEPS_MEMORIES = "11-long-term-memory"  # the owner of a memory that names no lesson
FILES = {  # in the home's files/, with the lessons that write them
    "indexes/*.db": ("17-retrieval", "30-reranking", "31-docs-agent"),
    "ticket-shop/*.*": ("26-file-agent",),
    "railway.db": ("28-api-tools", "31-docs-agent"),
    # Before format 3, bookings were lines in these.
    "bookings.txt": ("12-python-tools",),
    "hijacked.txt": ("18-guardrails",),
    "trip.txt": ("20-plan-and-resume",),
    "served.txt": ("22-serving",),
}
# By the lesson that opens each.
PARTS = {"01": "From scratch", "09": "Agno", "17": "Real work", "23": "Context", "28": "In depth"}
PROJECTS = {"08": "p1", "16": "p2", "22": "p3", "27": "p4"}  # by the lesson that each follows
_ON_ANTHROPIC = ("02", "03")
_NEEDS = {
    "stream": "09 10 11 12 13 14 15 16 17 18 19 20 22 23 25 26 27 28 29 30 31",
    "tools": "06 08 12 13 14 16 18 20 22 25 26 27 28 29 31",
    "schema": "07 11",
    "effort": "24",
}


def needs() -> dict[str, tuple[str, set[str]]]:
    """For each lesson that calls a model, its API and what it needs beyond a plain chat."""
    return {
        lesson.number: (
            "anthropic" if lesson.number in _ON_ANTHROPIC else "openai",
            {need for need, numbers in _NEEDS.items() if lesson.number in numbers},
        )
        for lesson in originals()[1:]
    }


def originals() -> list[LessonFile]:
    return lessons_in(ORIGINALS)


def practice() -> list[LessonFile]:
    """The cases to crack, c1 and on, and then the projects, p1 and on."""
    return [LessonFile(path) for path in sorted(ORIGINALS.glob("practice/[cp][0-9]-*.py"))]


def original(number: str) -> LessonFile:
    """The course's own lesson, by its number or its name."""
    for lesson in originals():
        if lesson.is_called(number):
            return lesson
    raise UsageError(f"There is no lesson {number}. Give a number from 01 to {lesson.number}.")


def find(which: str) -> LessonFile:
    """A file, or a lesson's number. A copy of that lesson in the current folder comes first."""
    if not re.fullmatch(r"\d+", which) and Path(which).is_file():
        return LessonFile(Path(which).resolve())
    lesson = original(which)
    here = Path(lesson.path.name)
    return LessonFile(here.resolve()) if here.is_file() else lesson


def name_of(which: str) -> str:
    """The name under which a lesson's data is kept. A learner's own file may be gone by now."""
    return Path(which).stem if which.endswith(".py") else find(which).name


def chatting(which: str) -> LessonFile:
    lesson = find(which)
    if lesson.name in NO_CHAT:
        raise UsageError(
            f"{lesson.name} is not a chat with a model in the terminal. Choose another lesson."
        )
    return lesson


def course_folder() -> Path:
    """Where .env is looked for, after the current folder."""
    return ORIGINALS
