"""A conversation, and what the agent has to say and do in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
import json
from typing import Any, TypedDict

from agent_lessons.debugger.blame.parts import divide
from agent_lessons.debugger.cases.reading import says
from agent_lessons.record.record import Json, ToolCall, Turn
from agent_lessons.text import one_line

Words = str | tuple[str, ...]  # a text, or any one of several


class WantedCall(TypedDict):
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Case:
    name: str
    say: tuple[str, ...]
    expect: tuple[Words, ...] = ()
    reject: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    calls: tuple[WantedCall, ...] = ()
    never: tuple[str, ...] = ()
    approve: bool = False
    results: tuple[Words, ...] = ()

    def misses(self, turns: Sequence[Turn]) -> Iterator[str]:
        """`calls` and `never` are about all of the turns, and the rest about the last."""
        last, asked = turns[-1], calls_in(turns)
        yield from (f"It asked for {one_line(c, 200)}." for c in asked if c.name in self.never)
        if last.error:
            yield f"The turn failed: {last.error}"
            return
        if not last.reply.strip():
            yield "It showed no reply. A script's reply is what it prints to standard output."
        if self.never and not any(turn.calls for turn in turns):
            yield "No call to a model was recorded, so nothing shows which tools it asked for."
        yield from (f"It did not say {t}." for t in _unsaid(self.expect, [last.reply]))
        if self.results:
            unsaid = _unsaid(self.results, results_in(last))
            yield from (f"No tool's result said {t}." for t in unsaid)
        yield from (f'It said "{t}".' for t in self.reject if says(last.reply, t))
        called = tools_called(last)
        instead = f"only {', '.join(called)}" if called else "or any tool"
        yield from (f"It did not call {t}, {instead}." for t in self.tools if t not in called)
        remaining, after = iter(asked), ""
        for wanted in self.calls:
            if not any(_is_like(made, wanted) for made in remaining):
                arguments = json.dumps(wanted["arguments"], ensure_ascii=False)
                all_made = one_line(", ".join(asked), 400) or "none"
                missing = ToolCall.of(wanted["tool"], arguments if wanted["arguments"] else "")
                yield f"It did not call {missing}{after}. Its calls: {all_made}."
                return
            after = f" after {wanted['tool']}"


def _unsaid(wanted: Sequence[Words], texts: Sequence[str]) -> Iterator[str]:
    for words in wanted:
        choices = (words,) if isinstance(words, str) else words
        if not any(says(text, choice) for text in texts for choice in choices):
            yield " or ".join(f'"{choice}"' for choice in choices)


def results_in(turn: Turn) -> list[str]:
    """Those that a model was sent in this turn, and not as part of the history."""
    parts = (part for call in turn.calls for part in divide(call.request, turn.said).parts)
    return [part.text for part in parts if part.kind == "result"]


def calls_in(turns: Sequence[Turn]) -> list[ToolCall]:
    """All that the model asked for, in order. One that was then refused counts."""
    return [made for turn in turns for call in turn.calls for made in call.reply.tool_calls]


def tools_called(turn: Turn) -> list[str]:
    return list(dict.fromkeys(made.name for made in calls_in([turn])))


def _is_like(made: ToolCall, wanted: WantedCall) -> bool:
    try:
        arguments = json.loads(made.arguments)
    except (ValueError, RecursionError):
        arguments = {}
    return made.name == wanted["tool"] and _has(arguments or {}, wanted["arguments"])


def _has(given: Any, wanted: Any) -> bool:
    """A table may have more keys. Models write a number with quotes or without."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            key in given and _has(given[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        is_as_long = isinstance(given, list) and len(given) == len(wanted)
        return is_as_long and all(map(_has, given, wanted))
    if isinstance(given, str | bool) or isinstance(wanted, str | bool):
        return _as_written(given) == _as_written(wanted)
    return bool(given == wanted)


def _as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Run:
    turns: list[Turn]
    misses: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    case: Case
    runs: list[Run]

    @property
    def passed(self) -> int:
        return sum(not run.misses for run in self.runs)
