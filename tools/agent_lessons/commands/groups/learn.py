"""The commands for taking the course."""

from argparse import REMAINDER, Namespace
from pathlib import Path
import runpy
import sys

from agent_lessons.commands import catalog
from agent_lessons.commands.groups.group import Group, settings


def add_to(group: Group) -> None:
    run = group.add("run", "run a lesson", _run)
    run.add_argument("lesson", metavar="NN", help="a lesson's number, or a file")
    run.add_argument("rest", nargs=REMAINDER, metavar="...", help="the lesson's own flags")

    diff = group.add("diff", "show the code that changes between two lessons", _diff)
    diff.add_argument("first", metavar="A", help="a lesson's number, or a file")
    diff.add_argument("second", metavar="B", help="another")

    exercise = group.add("exercise", "copy a lesson into exercises/, with a task to do", _exercise)
    exercise.add_argument("lesson", metavar="NN", help="a lesson's number")

    check = group.add("check", "check an exercise by what it sends: offline and free", _check)
    check.add_argument("lesson", metavar="NN", help="a lesson's number")
    check.add_argument("file", nargs="?", type=Path, metavar="FILE", help="if not in exercises/")

    solution = group.add("solution", "show an exercise's answer as a diff, and why", _solution)
    solution.add_argument("lesson", metavar="NN", help="a lesson's number")

    init = group.add("init", "write an editable copy of the course; never overwrites", _init)
    init.add_argument("folder", type=Path, metavar="DIR", help="where to write it")


def _run(asked: Namespace) -> int:
    path = catalog.find(asked.lesson).path
    sys.argv = [str(path), *asked.rest]
    sys.path.insert(0, str(path.parent))  # as `python FILE` does
    runpy.run_path(str(path), run_name="__main__")
    return 0


def _diff(asked: Namespace) -> int:
    from agent_lessons.commands.overview import show_diff

    return show_diff(asked.first, asked.second)


def _exercise(asked: Namespace) -> int:
    from agent_lessons.commands.exercises.practice import hand_out

    return hand_out(asked.lesson)


def _check(asked: Namespace) -> int:
    from agent_lessons.commands.exercises.practice import check

    return check(asked.lesson, asked.file, settings())


def _solution(asked: Namespace) -> int:
    from agent_lessons.commands.exercises.practice import show_solution

    return show_solution(asked.lesson)


def _init(asked: Namespace) -> int:
    from agent_lessons.commands.init import init

    return init(asked.folder)
