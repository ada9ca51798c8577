"""How much of a pass rate, and of its change since the last test, may be chance."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
import hashlib
import json
from math import comb, sqrt
from pathlib import Path

from agent_lessons.debugger.cases.case import Result
from agent_lessons.settings import Settings

Score = tuple[int, int]  # how many runs passed, of how many
_Z = 1.96  # for 95%
_SELDOM = 0.05


def margin(passed: int, runs: int) -> tuple[float, float]:
    """Wilson's interval. Unlike the usual one, it is not empty when every run passes."""
    centre = (passed + _Z**2 / 2) / (runs + _Z**2)
    half = _Z * sqrt(passed * (runs - passed) / runs + _Z**2 / 4) / (runs + _Z**2)
    return round(max(0, centre - half), 3), round(min(1, centre + half), 3)


def p_value(pairs: Sequence[tuple[Score, Score]]) -> float:
    """Fisher's exact test, case by case: deal each case's passes between the two sides at random.

    How often is one side's total then as far out as it was, in either direction?
    """
    totals = {0: 1.0}
    for (passed, runs), (others_passed, others) in pairs:
        passes, dealt = passed + others_passed, defaultdict[int, float](float)
        for share in range(min(runs, passes) + 1):
            likely = comb(runs, share) * comb(others, passes - share) / comb(runs + others, passes)
            for total, so_far in totals.items():
                dealt[total + share] += so_far * likely
        totals = dealt
    seen = sum(passed for (passed, _), _ in pairs)
    as_low = sum(likely for total, likely in totals.items() if total <= seen)
    as_high = sum(likely for total, likely in totals.items() if total >= seen)
    return min(1.0, 2 * min(as_low, as_high))


@dataclass(frozen=True)
class Comparison:
    lesson: str  # the one that was tested before
    cases: int
    before: Score
    now: Score
    p_value: float
    may_be_chance: bool


def compared_with_last(
    settings: Settings, cases: Path, lesson: str, results: Sequence[Result]
) -> Comparison | None:
    """With the last test of this file of cases, on those that are unchanged. Saves this one."""
    file = settings.home / "pass-rates" / f"{_key((settings.user, cases.resolve()))}.json"
    now = {_key(replace(r.case, name="")): (r.passed, len(r.runs)) for r in results}
    name, before = "", {}
    with suppress(OSError, ValueError):  # a test is worth having without it
        name, before = json.loads(file.read_bytes())
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([lesson, now]), encoding="utf-8")
    if not (pairs := [(before[key], now[key]) for key in now if key in before]):
        return None
    old, new = zip(*pairs, strict=True)
    p = p_value(pairs)
    return Comparison(name, len(pairs), _summed(old), _summed(new), round(p, 4), p >= _SELDOM)


def _summed(scores: Sequence[Score]) -> Score:
    return sum(passed for passed, _ in scores), sum(runs for _, runs in scores)


def _key(what: object) -> str:
    return hashlib.sha256(ascii(what).encode()).hexdigest()[:16]
