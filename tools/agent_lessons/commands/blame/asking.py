"""Measures a part on any endpoint, by asking again without it and seeing what survives."""

from collections.abc import Callable
from dataclasses import dataclass, field
import re
from typing import ClassVar

from agent_lessons.record.record import Json
from agent_lessons.record.why import find
from agent_lessons.text import folded

_STEADY_SHARE = 1 / 3  # of a reply's words; with fewer, the model never says the same thing twice
_REWORDING = 0.3  # the share of steady words that a model may lose by chance


@dataclass
class Asking:
    """A fall is the share that was lost, of TEXT or of the reply's steady words: 0 to 1."""

    name: ClassVar[str] = "ask again"
    noisy: ClassVar[bool] = True
    opening_calls: ClassVar[int] = 2

    ask: Callable[[Json], str]
    text: str
    reply: str
    enough: float = 1.0
    calls: int = 0
    _steady: set[str] = field(default_factory=set)

    def begin(self, request: Json) -> bool:
        """Whether the unchanged request brings the reply back. If not, no loss proves anything."""
        again = (self._again(request) for _ in range(self.opening_calls))
        if self.text:
            return all(find(reply, self.text) for reply in again)
        words, others = _words(self.reply), list(map(_words, again))
        self._steady = words.intersection(*others)
        never_varies = all(other == words for other in others)
        self.enough = min(_REWORDING, 1 / len(words)) if never_varies else _REWORDING
        return len(self._steady) >= _STEADY_SHARE * len(words)

    def fall(self, request: Json) -> float:
        reply = self._again(request)
        if self.text:
            return 0.0 if find(reply, self.text) else 1.0
        return len(self._steady - _words(reply)) / len(self._steady)

    def _again(self, request: Json) -> str:
        self.calls += 1
        return self.ask(request)


def _words(text: str) -> set[str]:
    # Chinese and Japanese have no spaces, so there each character counts as a word.
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", folded(text))) or {folded(text)}
