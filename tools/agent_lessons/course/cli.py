"""The `lessons` command. The scripts in tools/ come through here too."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
import runpy
import sys

from agent_lessons import console
from agent_lessons.course import catalog
from agent_lessons.errors import UsageError
from agent_lessons.settings import Settings, export, load_settings


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    with console.named_errors():
        status = _dispatch(_parser().parse_args(arguments))
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lessons",
        description="A runnable course on how LLM agents work. With no command, lists the lessons.",
    )
    parser.add_argument(
        "--version", action="version", version=f"lessons {version('agent-lessons')}"
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, does: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=does, description=does)

    run = command("run", "run a lesson")
    run.add_argument("lesson", metavar="NN", help="a lesson's number, or a file")
    run.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="the lesson's own flags")

    compare = command("compare", "put the same turns through two lessons, side by side")
    compare.add_argument("lessons", nargs="*", metavar="A B", help="numbers or files (09 10)")
    compare.add_argument(
        "--say",
        action="append",
        default=[],
        metavar="TEXT",
        help="a turn, in place of A's Try turns; repeat it for more; /new starts a new session",
    )
    compare.add_argument("--json", action="store_true", help="print the whole record as JSON")

    diff = command("diff", "show the code that changes between two lessons")
    diff.add_argument("first", metavar="A", help="a lesson's number, or a file")
    diff.add_argument("second", metavar="B", help="another")

    exercise = command("exercise", "copy a lesson into exercises/, with a task to do")
    exercise.add_argument("lesson", metavar="NN", help="02 to 15")
    check = command("check", "check an exercise by what it sends: offline and free")
    check.add_argument("lesson", metavar="NN", help="02 to 15")
    check.add_argument("file", nargs="?", type=Path, metavar="FILE", help="if not in exercises/")

    reset = command("reset", "remove the course's conversations, memories and traces")
    reset.add_argument("--lesson", metavar="NN", help="only this lesson's")
    whose = reset.add_mutually_exclusive_group()
    whose.add_argument("--user", metavar="NAME", help="only this user's")
    whose.add_argument(
        "--everyone", action="store_true", help="every user's, on shared servers too"
    )
    reset.add_argument("--yes", action="store_true", help="do not ask")

    command("doctor", "check the settings, the model, Phoenix, the database and the disk")
    command("up", "start Phoenix and the local model, and wait for them")
    command("status", "say what is running")
    command("down", "stop what the course started")
    init = command("init", "write an editable copy of the course; never overwrites")
    init.add_argument("folder", type=Path, metavar="DIR", help="where to write it")
    return parser


def _dispatch(asked: argparse.Namespace) -> int:
    """Each command imports its own module, so that none waits for another's libraries."""
    match asked.command:
        case "run":
            path = catalog.find(asked.lesson).path
            sys.argv = [str(path), *asked.rest]
            runpy.run_path(str(path), run_name="__main__")
            return 0
        case "compare":
            from agent_lessons.workbench.compare import compare

            if len(asked.lessons) not in (0, 2):
                raise UsageError("Name two lessons, as in `compare 02 03`, or none for 09 and 10.")
            first, second = asked.lessons or ("09", "10")
            return compare(first, second, asked.say, asked.json)
        case "diff":
            from agent_lessons.course.overview import show_diff

            return show_diff(asked.first, asked.second)
        case "exercise":
            from agent_lessons.course.exercises.practice import hand_out

            return hand_out(asked.lesson)
        case "check":
            from agent_lessons.course.exercises.practice import check

            return check(asked.lesson, asked.file, _settings().home)
        case "reset":
            from agent_lessons.course.reset import reset

            return reset(_settings(), asked.lesson, asked.user, asked.everyone, asked.yes)
        case "doctor":
            from agent_lessons.course.doctor import doctor

            return doctor()
        case "up" | "status" | "down":
            from agent_lessons.course.background_services import down, status, up

            return {"up": up, "status": status, "down": down}[asked.command](_settings())
        case "init":
            from agent_lessons.course.init import init

            return init(asked.folder)
        case _:
            from agent_lessons.course.overview import show_course

            return show_course(_settings())


def _settings() -> Settings:
    settings = load_settings(catalog.course_folder())
    export(settings)
    for note in settings.notes:
        console.note(note)
    return settings
