"""One heading of `lessons --help`, and what its commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agent_lessons import console
from agent_lessons.commands import catalog
from agent_lessons.settings import Settings, export, load_settings


@dataclass
class Group:
    commands: Any  # argparse's own class for these is private
    lines: list[str] = field(default_factory=list)

    def add(self, name: str, does: str, carry_out: Callable[[Namespace], int]) -> ArgumentParser:
        self.lines.append(f"  {name:10}{does}")
        parser: ArgumentParser = self.commands.add_parser(name, description=does)
        parser.set_defaults(carry_out=carry_out, command=name)
        return parser


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 10**9):
        raise ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def settings() -> Settings:
    loaded = load_settings(catalog.course_folder())
    export(loaded)
    for note in loaded.notes:
        console.note(note)
    return loaded
