"""The `lessons` command. The scripts in tools/ come through here too."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from pkgutil import resolve_name
import sys

from agent_lessons import console
from agent_lessons.cli import arguments
from agent_lessons.terminal import signals

# Under each heading of --help: a command, and what it does.
_HELP = {
    "learn": {
        "run": "run a lesson",
        "play": "run a lesson with you as the model: no download, and no key",
        "diff": "show the code that changes between two lessons",
        "exercise": "copy a lesson, project or case into exercises/, to do",
        "check": "check an exercise by what it sends: offline and free",
        "solution": "show an exercise's answer as a diff, and why",
        "init": "write an editable copy of the course; never overwrites",
    },
    "inspect": {
        "compare": "put the same turns through two lessons, side by side",
        "log": "list saved turns, newest first",
        "show": "show every request of a saved turn",
        "why": "say why the model did not know something, in a saved turn",
        "replay": "send a saved call again, with a change",
        "blame": "find what in a request caused the reply",
        "keep": "keep a conversation as a test case",
        "test": "run the kept cases through a lesson, or a script that reads lines",
    },
    "build": {
        "new": "start a project of your own, which does not need the course",
        "watch": "run any Python script, and record its calls to a model",
        "env": "print the settings that lead to the model and Phoenix",
    },
    "look after": {
        "doctor": "check the settings, the model, Phoenix, the database and the disk",
        "up": "start Phoenix and the local model, and wait for them",
        "status": "say what is running",
        "down": "stop what the course started",
        "reset": "remove the course's conversations, memories, log and traces",
    },
}
# Each command's function and arguments. Only the chosen one is imported, so --help is quick.
_COMMANDS = {
    "run": ("upkeep.overview:run", arguments.run),
    "play": ("exercises.play:play", arguments.run),
    "diff": ("upkeep.overview:show_diff", arguments.diff),
    "exercise": ("exercises.practice:hand_out", arguments.exercise),
    "check": ("exercises.practice:check", arguments.check),
    "solution": ("exercises.practice:show_solution", arguments.exercise),
    "init": ("projects.init:init", arguments.folder),
    "compare": ("debugger.compare.command:compare", arguments.compare),
    "log": ("debugger.saved:show_log", arguments.log),
    "show": ("debugger.saved:show_turn", arguments.show),
    "why": ("debugger.saved:show_why", arguments.why),
    "replay": ("debugger.replay.command:replay", arguments.replay),
    "blame": ("debugger.blame.command:blame", arguments.blame),
    "keep": ("debugger.cases.keep:keep", arguments.keep),
    "test": ("debugger.cases.run:run_cases", arguments.test),
    "new": ("projects.new:new", arguments.new),
    "watch": ("debugger.watch.command:watch", arguments.watch),
    "env": ("upkeep.env:print_settings", arguments.env),
    "doctor": ("upkeep.doctor.command:doctor", None),
    "up": ("upkeep.background_services:up", None),
    "status": ("upkeep.background_services:status", None),
    "down": ("upkeep.background_services:down", None),
    "reset": ("upkeep.reset:reset", arguments.reset),
}


def main(words: Sequence[str] | None = None) -> None:
    with console.named_errors(), signals.handled():
        asked = vars(_parser().parse_args(words))
        function = resolve_name(f"agent_lessons.{asked.pop('function')}")
        status = function(**asked)
    sys.exit(status)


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
    parser.set_defaults(function="upkeep.overview:show_course")
    commands = parser.add_subparsers(prog="lessons", metavar="COMMAND", help=argparse.SUPPRESS)
    lines = []
    for heading, rows in _HELP.items():
        lines += ["", f"{heading}:"]
        for name, does in rows.items():
            lines.append(f"  {name:10}{does}")
            function, add_arguments = _COMMANDS[name]
            command = commands.add_parser(name, description=does)
            command.set_defaults(function=function)
            if add_arguments:
                add_arguments(command)
    parser.epilog = "\n".join(lines[1:])
    return parser
