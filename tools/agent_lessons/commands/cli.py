"""The `lessons` command. The scripts in tools/ come through here too."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
import sys

from agent_lessons import console
from agent_lessons.commands.groups import build, inspect, learn, look_after
from agent_lessons.commands.groups.group import Group, settings
from agent_lessons.terminal import signals

_GROUPS = {"learn": learn, "inspect": inspect, "build": build, "look after": look_after}


def main(arguments: Sequence[str] | None = None) -> None:
    with console.named_errors(), signals.handled():
        asked = _parser().parse_args(arguments)
        status = asked.carry_out(asked)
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
    parser.set_defaults(carry_out=_overview)
    commands = parser.add_subparsers(prog="lessons", metavar="COMMAND", help=argparse.SUPPRESS)
    sections = []
    for title, module in _GROUPS.items():
        module.add_to(group := Group(commands))
        sections.append("\n".join([f"{title}:", *group.lines]))
    parser.epilog = "\n\n".join(sections)
    return parser


def _overview(_: argparse.Namespace) -> int:
    from agent_lessons.commands.overview import show_course

    return show_course(settings())
