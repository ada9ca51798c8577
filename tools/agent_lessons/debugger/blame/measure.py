"""What blame needs of a measure, and the one that works on any endpoint: asking again."""

from abc import ABC, abstractmethod
from collections.abc import Callable
import json
import re

from agent_lessons.record.record import Json
from agent_lessons.record.why import find
from agent_lessons.text import folded

_STEADY_SHARE = 1 / 3  # of a reply's words; with fewer, the model never says the same thing twice
_REWORDING = 0.3  # the share of steady words that a model may lose by chance


class Measure(ABC):
    name: str
    text: str  # the words that are blamed; blank for the whole reply
    tries: int  # how many calls must agree
    enough: float  # a smaller fall does not count
    calls = cost = 0
    on_call: Callable[[], None] | None = None

    @abstractmethod
    def begin(self, request: Json) -> bool:
        """Whether the unchanged request brings the reply back. If not, no loss proves anything."""

    @abstractmethod
    def fall(self, request: Json) -> float: ...

    @abstractmethod
    def price(self, request: Json) -> int:
        """How much text the model would read and write, to measure this request next."""

    def _pay(self, request: Json) -> None:
        self.calls, self.cost = self.calls + 1, self.cost + self.price(request)
        if self.on_call:
            self.on_call()


class Asking(Measure):
    """A fall is the share that was lost, of TEXT or of the reply's steady words: 0 to 1."""

    name, tries, enough = "ask again", 2, 1.0

    def __init__(self, ask: Callable[[Json], str], text: str, reply: str) -> None:
        self._ask, self.text, self._reply, self._steady = ask, text, reply, _words(reply)

    def begin(self, request: Json) -> bool:
        again = (self._again(request) for _ in range(self.tries))
        if self.text:
            return all(find(reply, self.text) for reply in again)
        words, others = self._steady, list(map(_words, again))
        self._steady = words.intersection(*others)
        never_varies = all(other == words for other in others)
        self.enough = min(_REWORDING, 1 / len(words)) if never_varies else _REWORDING
        return len(self._steady) >= _STEADY_SHARE * len(words)

    def fall(self, request: Json) -> float:
        reply = self._again(request)
        if self.text:
            return 0.0 if find(reply, self.text) else 1.0
        return len(self._steady - _words(reply)) / len(self._steady)

    def price(self, request: Json) -> int:
        return len(json.dumps(request, ensure_ascii=False)) + len(self._reply)

    def _again(self, request: Json) -> str:
        self._pay(request)
        return self._ask(request)


def _words(text: str) -> set[str]:
    # Chinese and Japanese have no spaces, so there each character counts as a word.
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", folded(text))) or {folded(text)}
