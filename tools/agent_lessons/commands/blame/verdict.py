"""Runs the search on one call, and says what it proves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from agent_lessons.commands.blame.asking import Asking
from agent_lessons.commands.blame.logprobs import Logprobs
from agent_lessons.commands.blame.parts import Divided, Part
from agent_lessons.commands.blame.search import BLAMED, Finding, Gone, Search
from agent_lessons.record import bodies
from agent_lessons.record.record import Json
from agent_lessons.record.why import find
from agent_lessons.text import count, one_line

MOST_CALLS = 40
Measure = Logprobs | Asking
Name = Literal["cause", "either", "spread", "question", "model", "cannot tell"]
_RANKS = {"alone": 0, "either": 1, "wording": 2, "none": 3, "unmeasured": 4}


@dataclass(frozen=True)
class Blame:
    verdict: Name
    summary: str
    rows: list[tuple[Part, Finding]]  # in the request's order
    calls: int
    complete: bool

    @property
    def ranked(self) -> list[tuple[Part, Finding]]:
        return _ranked(self.rows)

    @property
    def causes(self) -> list[Part]:
        return [part for part, finding in self.ranked if finding.role in BLAMED]


def examine(
    divided: Divided,
    measure: Measure,
    most_calls: int = MOST_CALLS,
    after_a_call: Callable[[int], None] = lambda calls: None,
) -> Blame:
    parts, text = divided.parts, measure.text
    what = f'"{one_line(text, 40)}"' if text else "the reply"
    bare = divided.without(range(len(parts)))
    if not parts:
        return Blame(
            *_from_what_stays(bare, text, what, "There is no part to leave out."), [], 0, True
        )
    if not measure.begin(divided.request):
        advice = "" if text else " Name a few words of it, and blame those."
        summary = f"Sent again unchanged, the request did not always bring {what} back, so leaving"
        summary += f" a part out would prove nothing. It may be chance.{advice}"
        rows = [(part, Finding()) for part in parts]
        return Blame("cannot tell", summary, rows, measure.calls, False)

    def fall(gone: Gone) -> float:
        after_a_call(measure.calls)
        return measure.fall(divided.without(gone))

    search = Search(len(parts), fall, measure.enough, most_calls - measure.calls, measure.noisy)
    search.run()

    def says_it_without(gone: Iterable[int]) -> bool:
        if not text or not isinstance(measure, Logprobs) or measure.calls >= most_calls:
            return False
        after_a_call(measure.calls)
        return measure.says_it_anyway(divided.without(gone))

    # A part that lacks TEXT may have decided only where in the reply it comes.
    findings = [search.findings.get(index, Finding()) for index in range(len(parts))]
    blamed = [index for index, finding in enumerate(findings) if finding.role in BLAMED]
    doubtful = [index for index in blamed if not find(parts[index].text, text)]
    anyway = (blamed or search.rest_matters) and doubtful == blamed
    anyway = anyway and says_it_without(range(len(parts)))
    for index in doubtful:
        if anyway or (findings[index].role == "alone" and says_it_without([index])):
            findings[index] = replace(findings[index], role="wording")
    rows = list(zip(parts, findings, strict=True))
    # After "The capital of Kenya is", no part matters to "Nairobi". One may have led to "Kenya".
    unproven = False
    is_clear = text and search.complete and not blamed and not search.rest_matters
    if is_clear and isinstance(measure, Logprobs) and not says_it_without(range(len(parts))):
        if measure.calls < most_calls - 1 and measure.widen():
            return examine(divided, measure, most_calls, after_a_call)
        unproven = True
    if anyway:
        proof = f"With every part left out it still says {what}: they shaped only the wording."
        verdict = _from_what_stays(bare, text, what, proof)
    elif any(finding.role in BLAMED for finding in findings):
        verdict = _from_parts(rows, what)
    elif search.rest_matters or blamed:
        verdict = "spread", f"No part matters alone, but without all of them {what} is lost."
    elif search.complete and not unproven:
        proof = "No part mattered, alone or all together."
        verdict = _from_what_stays(bare, text, what, proof)
    else:
        verdict = "cannot tell", "No cause was found."
    stopped = f" The search stopped early, at its limit of {count(most_calls, 'call')}."
    summary = verdict[1] + stopped * (not search.complete)
    return Blame(verdict[0], summary, rows, measure.calls, search.complete)


def place_of(part: Part) -> str:
    first, last = part.messages[0], part.messages[-1]
    if part.kind == "exchange":
        return f"message {first}" if first == last else f"messages {first}-{last}"
    name = {"system": "paragraph", "result": "tool's result"}.get(part.kind, part.kind)
    return f"a {name} in message {first}"


def _ranked(rows: list[tuple[Part, Finding]]) -> list[tuple[Part, Finding]]:
    return sorted(rows, key=lambda row: (_RANKS[row[1].role], -row[1].score))


def _from_parts(rows: list[tuple[Part, Finding]], what: str) -> tuple[Name, str]:
    alone = [place_of(part) for part, finding in _ranked(rows) if finding.role == "alone"]
    either = ", or ".join(place_of(part) for part, finding in rows if finding.role == "either")
    if not alone:
        proof = f"No part matters alone, because more than one can give {what}."
        return "either", f"{proof} Any one of these is enough: {either}."
    others = f", and less on {', '.join(alone[1:])}" if alone[1:] else ""
    summary = f"{what[0].upper()}{what[1:]} depends {'most ' * bool(others)}on {alone[0]}{others}."
    return "cause", summary + f" It also draws on {either}, for which others can stand in." * bool(
        either
    )


def _from_what_stays(bare: Json, text: str, what: str, proof: str) -> tuple[Name, str]:
    """The question, this turn's own steps and the tools' schemas are never left out."""
    what = what[0].upper() + what[1:]
    call = bodies.call_of(bare, "")
    places = [("a tool's schema", tool) for tool in call.tools]
    names = {"user": "the question", "assistant": "an earlier step of this turn"}
    places += [(names.get(message.role, "the request"), message.text) for message in call.messages]
    if text and (place := next((name for name, words in places if find(words, text)), None)):
        return "question", f"{proof} {what} is in {place}, which is never left out."
    stays = ["the question", *["its own steps"] * (len(call.messages) > 1)]
    stays += ["the tools' schemas"] * bool(call.tools)
    return "model", f"{proof} {what} came from the model itself, given {' and '.join(stays)}."
