"""Runs the search on one call, and says what it proves."""

from collections.abc import Iterable
from contextlib import suppress
import math
from typing import Literal, get_args

from agent_lessons.debugger.blame.logprobs import Logprobs
from agent_lessons.debugger.blame.measure import Measure
from agent_lessons.debugger.blame.parts import Divided, Part
from agent_lessons.debugger.blame.search import BLAMED, OutOfCallsError, Role, Search, narrow
from agent_lessons.record import bodies
from agent_lessons.record.why import find
from agent_lessons.text import count, one_line

MOST_CALLS = 40
Name = Literal["cause", "either", "spread", "question", "model", "cannot tell"]


class Blame:
    """Making one makes the calls. `rows` has each part and its finding, in the request's order."""

    def __init__(self, divided: Divided, measure: Measure, most_calls: int = MOST_CALLS) -> None:
        self.divided, self.measure, self._most_calls = divided, measure, most_calls
        self._what = f'"{one_line(measure.text, 40)}"' if measure.text else "the reply"
        self._most_cost, self.complete = math.inf, False
        self.verdict, summary = self._examine()
        self.summary = summary[0].upper() + summary[1:]
        if not self.complete and measure.calls >= most_calls:
            self.summary += (
                f" The search stopped early, at its limit of {count(most_calls, 'call')}."
            )
        self.rows = list(zip(divided.parts, self._search.findings, strict=True))
        self.ranked = sorted(
            self.rows, key=lambda r: (get_args(Role).index(r[1].role), -r[1].score)
        )
        self.causes = [part for part, finding in self.ranked if finding.role in BLAMED]

    def find_sentences(self) -> None:
        """This may cost as much again as finding the parts did, unless the limit was raised."""
        if self._most_calls <= MOST_CALLS:
            self._most_cost = 2 * self.measure.cost
        try:
            for part in self.causes:
                self._narrow(part)
        except OutOfCallsError:
            more = 2 * max(MOST_CALLS, self._most_calls)
            self.summary += f" To narrow it further, run `lessons blame` with --max-calls {more}."

    def _narrow(self, part: Part) -> None:
        index, sentences = self.divided.parts.index(part), self.divided.sentences(part)
        finding, everything = self._search.findings[index], range(len(sentences))
        if len(sentences) <= len(part.messages):
            return
        # While another copy of the fact is there, no sentence of this one matters.
        others = self._search.rest - {index} if finding.role == "either" else frozenset()
        limit = self._search.fall(others) + min(self.measure.enough, finding.score / 2)
        gone: set[int] = set()

        def drop(group: set[int]) -> bool:
            if can_go := self._fall(others, (sentences[n] for n in gone | group)) < limit:
                gone.update(group)
                finding.sentences = [sentences[n].text for n in everything if n not in gone]
            return can_go

        # Those that have TEXT are often enough, and then one call saves the halving.
        unlikely = {n for n in everything if not find(sentences[n].text, self.measure.text)}
        if 0 < len(unlikely) < len(sentences):
            drop(unlikely)
        narrow([n for n in everything if n not in gone], drop)

    def _examine(self) -> tuple[Name, str]:
        parts, measure, what = self.divided.parts, self.measure, self._what
        is_steady = not parts or measure.begin(self.divided.request)
        self._search = search = Search(len(parts), self._fall, measure.enough, measure.tries)
        if not is_steady:
            advice = "" if measure.text else " Name a few words of it, and blame those."
            return "cannot tell", (
                f"Sent again unchanged, the request did not always bring {what} back, so leaving "
                f"a part out would prove nothing. It may be chance.{advice}"
            )
        self.complete = False
        with suppress(OutOfCallsError):
            search.run()
            self.complete = True
        return (
            self._conclude() if parts else self._from_what_stays("There is no part to leave out.")
        )

    def _conclude(self) -> tuple[Name, str]:
        parts, measure, text, what = self.divided.parts, self.measure, self.measure.text, self._what
        findings, everything = self._search.findings, range(len(parts))
        blamed = [index for index in everything if findings[index].role in BLAMED]
        # A part that lacks TEXT may have decided only where in the reply it comes.
        doubtful = [index for index in blamed if not find(parts[index].text, text)]
        matters = bool(blamed) or self._search.rest_matters
        anyway = matters and doubtful == blamed and self._says_it_without(everything)
        for index in doubtful:
            if anyway or (findings[index].role == "alone" and self._says_it_without([index])):
                findings[index].role = "wording"
        if anyway:
            proof = f"With every part left out it still says {what}: they shaped only the wording."
            return self._from_what_stays(proof)
        if any(finding.role in BLAMED for finding in findings):
            return self._from_parts()
        if matters:
            return "spread", f"No part matters alone, but without all of them {what} is lost."
        if self.complete:
            if not isinstance(measure, Logprobs) or not text or self._says_it_without(everything):
                return self._from_what_stays("No part mattered, alone or all together.")
            # After "The capital of Kenya is", no part matters to "Nairobi". One may to "Kenya".
            if measure.calls < self._most_calls - 1 and measure.widen():
                return self._examine()
        return "cannot tell", "No cause was found."

    def _fall(self, gone: Iterable[int], sentences: Iterable[Part] = ()) -> float:
        measure, request = self.measure, self.divided.without(gone, sentences)
        is_too_dear = measure.cost + measure.price(request) > self._most_cost
        if is_too_dear or measure.calls >= self._most_calls:
            raise OutOfCallsError
        return measure.fall(request)

    def _says_it_without(self, gone: Iterable[int]) -> bool:
        if not isinstance(self.measure, Logprobs) or self.measure.calls >= self._most_calls:
            return False
        return bool(self.measure.text) and self.measure.says_it_anyway(self.divided.without(gone))

    def _from_parts(self) -> tuple[Name, str]:
        rows = list(zip(map(_place_of, self.divided.parts), self._search.findings, strict=True))
        either = ", or ".join(place for place, finding in rows if finding.role == "either")
        rows.sort(key=lambda row: -row[1].score)
        alone = [place for place, finding in rows if finding.role == "alone"]
        if not alone:
            proof = f"No part matters alone, because more than one can give {self._what}."
            return "either", f"{proof} Any one of these is enough: {either}."
        on = f"most on {alone[0]}, and less on {', '.join(alone[1:])}"
        summary = f"{self._what} depends {on if alone[1:] else 'on ' + alone[0]}."
        if either:
            summary += f" It also draws on {either}, for which others can stand in."
        return "cause", summary

    def _from_what_stays(self, proof: str) -> tuple[Name, str]:
        """The question, this turn's own steps and the tools' schemas are never left out."""
        text, what = self.measure.text, self._what[0].upper() + self._what[1:]
        call = bodies.call_of(self.divided.without(range(len(self.divided.parts))), "")
        names = {"user": "the question", "assistant": "an earlier step of this turn"}
        places = [("a tool's schema", tool) for tool in call.tools]
        places += [(names.get(m.role, "the request"), m.text) for m in call.messages]
        for place, words in places:
            if text and find(words, text):
                return "question", f"{proof} {what} is in {place}, which is never left out."
        given = "the question and its own steps" if len(call.messages) > 1 else "the question"
        if call.tools:
            given += " and the tools' schemas"
        return "model", f"{proof} {what} came from the model itself, given {given}."


def _place_of(part: Part) -> str:
    first, last = part.messages[0], part.messages[-1]
    if part.kind == "exchange":
        return f"message {first}" if first == last else f"messages {first}-{last}"
    name = {"system": "paragraph", "result": "tool's result"}.get(part.kind, part.kind)
    return f"a {name} in message {first}"
