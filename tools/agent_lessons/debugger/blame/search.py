"""Decides what to leave out next. It knows parts only by their place, and calls no model itself.

It works from the end of the request to its start. A server keeps the start of what it last read,
so each call then costs only what comes after the gap.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
import math
from typing import Literal

Gone = frozenset[int]
# "alone": the reply needs it. "either": it is enough, but another part would do as well.
# "wording": without it the model says the same thing, in another way. The strongest is first.
Role = Literal["alone", "either", "wording", "none", "unmeasured"]
BLAMED = ("alone", "either")

FEW = 8  # up to this many parts, each one is left out by itself
_MOST_COPIES = 3


class OutOfCallsError(Exception):
    """Raised by what measures, to end a search. What was found so far stands."""


@dataclass
class Finding:
    score: float = 0
    role: Role = "unmeasured"
    among: tuple[int, ...] = ()  # the parts that were left out together, to get this score
    sentences: Sequence[str] = ()  # those of a long cause that are enough; blank if none could go


def usual_calls(size: int) -> int:
    """How many calls a request with one cause takes, at worst."""
    return size + 1 if size <= FEW else 2 * math.ceil(math.log2(size)) + 1


class Search:
    """`measure` says how far the reply falls without some parts. It must agree `tries` times."""

    def __init__(self, size: int, measure: Callable[[Gone], float], enough: float, tries: int):
        self.findings = [Finding() for _ in range(size)]
        self.rest_matters = False  # the parts that do not matter alone, do so together
        self._measure, self._enough, self._tries = measure, enough, tries
        self._falls: dict[Gone, list[float]] = {}
        self._suspects: list[int] = []

    @property
    def rest(self) -> Gone:
        return frozenset(i for i, found in enumerate(self.findings) if found.role != "alone")

    def run(self) -> None:
        size = len(self.findings)
        if size <= FEW:
            for index in reversed(range(size)):
                self._try_alone(index)
        else:
            self._halve(range(size), frozenset())
        has_cause = len(self.rest) < size
        if not has_cause or self._suspects or size <= FEW:
            # Beside a cause, much else nudges the wording. Only a large fall is a second fact.
            needed = self._enough * (2 if has_cause and self._tries == 1 else 1)
            self.rest_matters = self._sure_fall(self.rest) >= needed
        if self.rest_matters:
            for index in self._suspects:
                self._put_back([index])
            self._find_copies(sorted(self.rest.difference(self._suspects)))

    def fall(self, gone: Gone, times: int = 1) -> float:
        falls = self._falls.setdefault(gone, [])
        while gone and len(falls) < times:
            falls.append(self._measure(gone))
        return min(falls, default=0)

    def _halve(self, group: Sequence[int], gone: Gone) -> Gone:
        """What does not matter stays out, which makes each later request shorter."""
        for half in _halves(group):
            fall = self.fall(gone.union(half)) - self.fall(gone)
            if fall < self._enough:
                for index in half:
                    self.findings[index] = Finding(fall, "none", tuple(half))
                gone = gone.union(half)
            elif len(half) > 1:
                gone = self._halve(half, gone)
            elif not self._try_alone(half[0]):  # so something that is now gone can stand in for it
                self._suspects.append(half[0])
        return gone

    def _try_alone(self, index: int) -> bool:
        fall = self._sure_fall(frozenset([index]))
        self.findings[index] = Finding(fall, "alone" if fall >= self._enough else "none", (index,))
        return fall >= self._enough

    def _find_copies(self, group: Sequence[int]) -> None:
        """With all the rest gone, a copy of the fact brings the reply back by itself."""
        for piece in [[i] for i in reversed(group)] if len(group) <= 3 else _halves(group):
            copies = sum(finding.role == "either" for finding in self.findings)
            if copies < _MOST_COPIES and self._put_back(piece) and len(piece) > 1:
                self._find_copies(piece)

    def _put_back(self, piece: Sequence[int]) -> bool:
        lost = self._sure_fall(self.rest)
        regained = lost - self.fall(self.rest.difference(piece))
        restores = regained >= max(self._enough, lost / 2)
        if restores and len(piece) == 1:
            self.findings[piece[0]] = Finding(regained, "either", tuple(piece))
        return restores

    def _sure_fall(self, gone: Gone) -> float:
        fall = self.fall(gone)
        return self.fall(gone, self._tries) if fall >= self._enough else fall


def narrow(group: Sequence[int], drop: Callable[[set[int]], bool]) -> None:
    """Drop all that can go, of sentences that hold a cause. `drop` says whether they could."""
    guess = group  # first suppose that one sentence is enough, which takes one short call a halving
    while len(guess) > 1:
        guess, earlier = _halves(guess)
        if drop(set(group).difference(earlier)):
            group = guess = earlier
    if len(group) > 1 and not drop(set(group).difference(guess)):
        for half in _halves(group):
            if not drop(set(half)):
                narrow(half, drop)


def _halves(group: Sequence[int]) -> list[Sequence[int]]:
    return [group[len(group) // 2 :], group[: len(group) // 2]]
