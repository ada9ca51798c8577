"""The `lessons` command. The scripts in tools/ come through here too.

A command's module has a function `add_NAME(parser)`, which adds its arguments and sets `carry_out`.
"""

import argparse
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
import sys
from typing import Any

from agent_lessons import console
from agent_lessons.terminal import signals

# Under each heading of --help: a command's name, its module, and what it does.
_COMMANDS = {
    "learn": [
        ("run", "upkeep.overview", "run a lesson"),
        ("diff", "upkeep.overview", "show the code that changes between two lessons"),
        ("exercise", "exercises.practice", "copy a lesson, project or case into exercises/, to do"),
        ("check", "exercises.practice", "check an exercise by what it sends: offline and free"),
        ("solution", "exercises.practice", "show an exercise's answer as a diff, and why"),
        ("init", "projects.init", "write an editable copy of the course; never overwrites"),
    ],
    "inspect": [
        (
            "compare",
            "debugger.compare.command",
            "put the same turns through two lessons, side by side",
        ),
        ("log", "debugger.saved", "list saved turns, newest first"),
        ("show", "debugger.saved", "show every request of a saved turn"),
        ("why", "debugger.saved", "say why the model did not know something, in a saved turn"),
        ("replay", "debugger.replay.command", "send a saved call again, with a change"),
        ("blame", "debugger.blame.command", "find what in a request caused the reply"),
        ("keep", "debugger.cases.keep", "keep a conversation as a test case"),
        (
            "test",
            "debugger.cases.run",
            "run the kept cases through a lesson, or a script that reads lines",
        ),
    ],
    "build": [
        ("new", "projects.new", "start a project of your own, which does not need the course"),
        (
            "watch",
            "debugger.watch.command",
            "run any Python script, and record its calls to a model",
        ),
        ("env", "upkeep.env", "print the settings that lead to the model and Phoenix"),
    ],
    "look after": [
        (
            "doctor",
            "upkeep.doctor.command",
            "check the settings, the model, Phoenix, the database and the disk",
        ),
        (
            "up",
            "upkeep.background_services",
            "start Phoenix and the local model, and wait for them",
        ),
        ("status", "upkeep.background_services", "say what is running"),
        ("down", "upkeep.background_services", "stop what the course started"),
        ("reset", "upkeep.reset", "remove the course's conversations, memories, log and traces"),
    ],
}


def main(arguments: Sequence[str] | None = None) -> None:
    with console.named_errors(), signals.handled():
        asked = _parser().parse_args(arguments)
        status = (
            asked.carry_out(asked) if asked.command else _module("upkeep.overview").show_course()
        )
    sys.exit(status)


def _module(name: str) -> Any:
    return import_module(f"agent_lessons.{name}")


class _CommandParser(argparse.ArgumentParser):
    """Imports its command only once that is chosen, so that `lessons --help` is quick."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        module, name = self.get_default("module"), self.get_default("command")
        getattr(_module(module), f"add_{name}")(self)
        return super().parse_known_args(args, namespace)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lessons",
        usage="lessons [COMMAND] [--help]",
        description="A runnable course on how LLM agents work. With no command, lists the lessons.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action="version", version=f"lessons {version('agent-lessons')}"
    )
    parser.set_defaults(command=None)
    commands = parser.add_subparsers(
        prog="lessons", metavar="COMMAND", help=argparse.SUPPRESS, parser_class=_CommandParser
    )
    lines = []
    for heading, rows in _COMMANDS.items():
        lines += ["", f"{heading}:"]
        for name, module, does in rows:
            lines.append(f"  {name:10}{does}")
            commands.add_parser(name, description=does).set_defaults(command=name, module=module)
    parser.epilog = "\n".join(lines[1:])
    return parser
