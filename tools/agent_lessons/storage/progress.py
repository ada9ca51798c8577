"""Which lessons each user has run, and which exercises passed: an empty file for each."""

from contextlib import suppress
import hashlib
from pathlib import Path
from typing import Literal

from agent_lessons.settings import Settings

Milestone = Literal["ran", "passed"]


def record(settings: Settings, lesson: str, what: Milestone) -> None:
    with suppress(OSError):  # a tick in the list is not worth stopping a lesson for
        _folder(settings).mkdir(parents=True, exist_ok=True)
        (_folder(settings) / f"{lesson}.{what}").touch()


def has(settings: Settings, lesson: str, what: Milestone) -> bool:
    """Ticks from release 0.1 name no user, so they count for everyone in that home."""
    mine = _folder(settings)
    return any((folder / f"{lesson}.{what}").exists() for folder in (mine, mine.parent))


def _folder(settings: Settings) -> Path:
    """A user's name may be any text, which a folder's may not."""
    return settings.home / "progress" / hashlib.sha256(settings.user.encode()).hexdigest()[:16]
