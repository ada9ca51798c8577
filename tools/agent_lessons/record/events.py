"""What a turn tells its front end while it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from agent_lessons.record.record import Json, Step, Turn


@dataclass(frozen=True)
class Waiting:
    """A request has gone to a model."""


@dataclass(frozen=True)
class Words:
    """The next piece of the reply."""

    text: str


@dataclass
class Approval:
    """A tool wants to run. A front end that can ask a person sets `allowed`."""

    tool: str
    arguments: Json
    allowed: bool | None = None


@dataclass(frozen=True)
class Finished:
    turn: Turn


Event = Waiting | Words | Step | Approval | Finished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a turn that nobody watches."""
