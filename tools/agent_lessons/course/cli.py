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
from agent_lessons.terminal import signals


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    with console.named_errors(), signals.handled():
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

    log = command("log", "list saved turns, newest first")
    log.add_argument("text", nargs="?", default="", metavar="TEXT", help="only turns with this")
    log.add_argument("--lesson", metavar="NN|FILE", help="only this lesson's")
    log.add_argument("--session", metavar="NAME", help="only this session's")
    log.add_argument("--user", metavar="NAME", help="only this user's")
    log.add_argument("--limit", type=_positive, metavar="N", help="how many (20; all, as JSON)")
    log.add_argument("--json", action="store_true", help="print them as JSON")

    def on_a_turn(name: str, does: str) -> argparse.ArgumentParser:
        tool = command(name, does)
        tool.add_argument("id", metavar="ID", help="the start of a turn's id, or `last`")
        tool.add_argument("--user", metavar="NAME", help="look among this user's turns")
        return tool

    show = on_a_turn("show", "show every request of a saved turn")
    show.add_argument("--raw", action="store_true", help="as the one text that the model read")
    show.add_argument("--json", action="store_true", help="print the whole record as JSON")

    diff = command("diff", "show the code that changes between two lessons")
    diff.add_argument("first", metavar="A", help="a lesson's number, or a file")
    diff.add_argument("second", metavar="B", help="another")

    exercise = command("exercise", "copy a lesson into exercises/, with a task to do")
    exercise.add_argument("lesson", metavar="NN", help="02 to 15")
    check = command("check", "check an exercise by what it sends: offline and free")
    check.add_argument("lesson", metavar="NN", help="02 to 15")
    check.add_argument("file", nargs="?", type=Path, metavar="FILE", help="if not in exercises/")

    reset = command("reset", "remove the course's conversations, memories, log and traces")
    reset.add_argument("--lesson", metavar="NN|FILE", help="only this lesson's, or your own file's")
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
            sys.path.insert(0, str(path.parent))  # as `python FILE` does
            runpy.run_path(str(path), run_name="__main__")
            return 0
        case "compare":
            from agent_lessons.workbench.compare import compare

            if len(asked.lessons) not in (0, 2):
                raise UsageError("Name two lessons, as in `compare 02 03`, or none for 09 and 10.")
            first, second = asked.lessons or ("09", "10")
            return compare(
                (catalog.chatting(first), catalog.chatting(second)), asked.say, asked.json
            )
        case "log":
            from agent_lessons.workbench.saved import show_log

            lesson = asked.lesson and catalog.name_of(asked.lesson)
            only = {"lesson": lesson, "session": asked.session, "user": asked.user}
            return show_log(_settings(), asked.text, asked.limit, asked.json, **only)
        case "show":
            from agent_lessons.workbench.saved import find, show_turn

            settings = _settings()
            return show_turn(settings, find(settings, asked.id, asked.user), asked.raw, asked.json)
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


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 10**9):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _settings() -> Settings:
    settings = load_settings(catalog.course_folder())
    export(settings)
    for note in settings.notes:
        console.note(note)
    return settings
