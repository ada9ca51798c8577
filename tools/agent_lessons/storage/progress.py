"""Which lessons were run, and which exercises passed: an empty file for each."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

Milestone = Literal["ran", "passed"]


def record(home: Path, lesson: str, what: Milestone) -> None:
    with suppress(OSError):  # a tick in the list is not worth stopping a lesson for
        (home / "progress").mkdir(parents=True, exist_ok=True)
        (home / "progress" / f"{lesson}.{what}").touch()


def has(home: Path, lesson: str, what: Milestone) -> bool:
    return (home / "progress" / f"{lesson}.{what}").exists()
