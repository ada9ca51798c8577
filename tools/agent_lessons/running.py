"""The lesson that is running, for the few names that a lesson uses without `lesson.` in front."""

from contextlib import AbstractContextManager
from typing import Protocol

from agent_lessons.record.open_turn import OpenTurn
from agent_lessons.settings import Settings


class Running(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def settings(self) -> Settings: ...
    def complain(self, problem: str) -> None: ...
    def turn(self, said: str) -> AbstractContextManager[OpenTurn]: ...


lessons: list[Running] = []  # a start() inside another comes last


def lesson() -> Running | None:
    return lessons[-1] if lessons else None
