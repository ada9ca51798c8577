"""The chat so far, as the slash commands need it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from agent_lessons.turns.marks import Transcript
from agent_lessons.turns.record import Turn
from agent_lessons.turns.why import Abilities

if TYPE_CHECKING:
    from agent_lessons.storage.session import Session


@dataclass
class Conversation:
    lesson_file: Path
    session: "Session | None"
    abilities: Abilities = field(default_factory=Abilities)
    turns: list[Turn] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._transcript = Transcript(resumed=bool(self.session and self.session.resumed))

    def add(self, turn: Turn) -> Turn:
        """Returns the turn with each message marked as new or replayed."""
        if self.turns:  # only the last turn's requests are ever shown again, and they are large
            self.turns[-1] = replace(self.turns[-1], calls=())
        self.turns.append(self._transcript.marked(turn))
        return self.turns[-1]

    def start_anew(self) -> None:
        self._transcript, self.turns = Transcript(), []
