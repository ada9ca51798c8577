"""The commands for an agent of one's own."""

from argparse import PARSER, Namespace
from pathlib import Path
import sys

from agent_lessons.commands import catalog
from agent_lessons.commands.groups.group import Group, settings


def add_to(group: Group) -> None:
    new = group.add("new", "start a project of your own, which does not need the course", _new)
    new.add_argument("folder", type=Path, metavar="DIR", help="where to write it")

    watch = group.add("watch", "run any Python script, and record its calls to a model", _watch)
    watch.usage = "lessons watch [-h] FILE [ARG]..."
    # One argument, because argparse would take a "--" after FILE for its own.
    watch.add_argument(
        "script", nargs=PARSER, metavar="FILE", help="the script, then its arguments"
    )

    env = group.add("env", "print the settings that lead to the model and Phoenix", _env)
    env.add_argument(
        "--format",
        choices=["sh", "powershell", "dotenv"],
        default="powershell" if sys.platform == "win32" else "sh",
        help="for a shell, or for a .env file (%(default)s)",
    )


def _new(asked: Namespace) -> int:
    from agent_lessons.commands.new import new

    return new(asked.folder)


def _watch(asked: Namespace) -> int:
    from agent_lessons.commands.watch.command import watch

    return watch(asked.script, catalog.course_folder())


def _env(asked: Namespace) -> int:
    from agent_lessons.commands.env import print_settings

    return print_settings(settings(), asked.format)
