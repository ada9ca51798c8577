"""Decides what to leave out next. It knows parts only by their place, and calls no model itself.

It works from the end of the request to its start. A server keeps the start of what it last read,
so each call then costs only what comes after the gap.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
import math
from typing import Literal

Gone = frozenset[int]
# "alone": the reply needs it. "either": it is enough, but another part would do as well.
# "wording": without it the model says the same thing, in another way.
Role = Literal["alone", "either", "wording", "none", "unmeasured"]
BLAMED = ("alone", "either")

FEW = 8  # up to this many parts, each one is left out by itself
_MOST_COPIES = 3


class _OutOfCallsError(Exception):
    pass


@dataclass(frozen=True)
class Finding:
    score: float = 0
    role: Role = "unmeasured"
    among: tuple[int, ...] = ()  # the parts that were left out together, to get this score


def usual_calls(size: int) -> int:
    """How many calls a request with one cause takes, at worst."""
    return size + 1 if size <= FEW else 2 * math.ceil(math.log2(size)) + 1


@dataclass
class Search:
    size: int
    measure: Callable[[Gone], float]  # how far the reply falls without those parts
    enough: float  # a smaller fall does not count
    most_calls: int
    noisy: bool = False  # then a part is blamed only if a second call agrees
    findings: dict[int, Finding] = field(default_factory=dict)
    rest_matters: bool = False  # the parts that do not matter alone, do so together
    complete: bool = False
    _falls: dict[Gone, list[float]] = field(default_factory=dict)
    _suspects: list[int] = field(default_factory=list)

    def run(self) -> None:
        with suppress(_OutOfCallsError):
            everything = range(self.size)
            if self.size <= FEW:
                for index in reversed(everything):
                    self._try_alone(index)
            else:
                self._halve(everything, frozenset())
            rest = frozenset(i for i in everything if self.findings[i].role != "alone")
            has_cause = len(rest) < self.size
            if not has_cause or self._suspects or self.size <= FEW:
                # Beside a cause, much else nudges the wording. Only a large fall is a second fact.
                needed = self.enough * (2 if has_cause and not self.noisy else 1)
                self.rest_matters = self._sure_fall(rest) >= needed
            if self.rest_matters:
                for index in self._suspects:
                    self._put_back([index], rest)
                self._find_copies(sorted(rest.difference(self._suspects)), rest)
            self.complete = True

    def _halve(self, group: range, gone: Gone) -> Gone:
        """What does not matter stays out, which makes each later request shorter."""
        middle = len(group) // 2
        for half in (group[middle:], group[:middle]):
            fall = self._fall(gone.union(half)) - self._fall(gone)
            if fall < self.enough:
                self.findings |= dict.fromkeys(half, Finding(fall, "none", tuple(half)))
                gone = gone.union(half)
            elif len(half) > 1:
                gone = self._halve(half, gone)
            elif not self._try_alone(half[0]):  # so something that is now gone can stand in for it
                self._suspects.append(half[0])
        return gone

    def _try_alone(self, index: int) -> bool:
        fall = self._sure_fall(frozenset([index]))
        self.findings[index] = Finding(fall, "alone" if fall >= self.enough else "none", (index,))
        return fall >= self.enough

    def _find_copies(self, group: Sequence[int], rest: Gone) -> None:
        """With all the rest gone, a copy of the fact brings the reply back by itself."""
        middle = len(group) // 2
        pieces = [[i] for i in group] if len(group) <= 3 else [group[:middle], group[middle:]]
        for piece in reversed(pieces):
            copies = sum(finding.role == "either" for finding in self.findings.values())
            if copies < _MOST_COPIES and self._put_back(piece, rest) and len(piece) > 1:
                self._find_copies(piece, rest)

    def _put_back(self, piece: Sequence[int], rest: Gone) -> bool:
        lost = self._sure_fall(rest)
        regained = lost - self._fall(rest.difference(piece))
        restores = regained >= max(self.enough, lost / 2)
        if restores and len(piece) == 1:
            self.findings[piece[0]] = Finding(regained, "either", tuple(piece))
        return restores

    def _sure_fall(self, gone: Gone) -> float:
        fall = self._fall(gone)
        return self._fall(gone, times=2) if self.noisy and fall >= self.enough else fall

    def _fall(self, gone: Gone, times: int = 1) -> float:
        falls = self._falls.setdefault(gone, [])
        while gone and len(falls) < times:
            if sum(map(len, self._falls.values())) >= self.most_calls:
                raise _OutOfCallsError
            falls.append(self.measure(gone))
        return min(falls, default=0)
