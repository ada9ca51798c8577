"""What the commands share: kinds of argument, and the settings."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from agent_lessons import catalog, console
from agent_lessons.settings import Settings, export, load_settings


def course_settings(folder: Path | None = None) -> Settings:
    """Loaded, exported and remarked on. `folder` is where .env may be, if not the course's."""
    loaded = load_settings(folder or catalog.course_folder())
    export(loaded)
    for note in loaded.notes:
        console.note(note)
    return loaded


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 10**9):
        raise ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def words(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it is empty")
    return text.strip()


def repeated(
    parser: ArgumentParser, flag: str, value: str, does: str, read: Callable[[str], object] = words
) -> None:
    does += "; repeat it for more"
    parser.add_argument(flag, action="append", default=[], type=read, metavar=value, help=does)


def on_a_turn(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("--user", metavar="NAME", help="look among this user's turns")


def on_a_call(parser: ArgumentParser) -> None:
    on_a_turn(parser)
    does = "which of the turn's calls (the one that wrote the reply)"
    parser.add_argument("--call", type=positive, metavar="N", help=does)
