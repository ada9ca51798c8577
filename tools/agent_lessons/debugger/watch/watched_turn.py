"""A turn of a watched script, and how its record is read off the calls alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from agent_lessons.chat import closing
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.record import bodies
from agent_lessons.record.open_turn import OpenCall, OpenTurn
from agent_lessons.record.record import Call, Json, Step
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Span, StatusCode

SAME_LINE = "This turn follows from the same line as the one before."
NO_LINE = "The script read no line before this turn."


@dataclass(eq=False)
class Sent:
    """One request of the script's. It is two calls if a stand-in had to answer."""

    turn: "WatchedTurn"
    request: Call
    within: Span  # the span that was current
    heard: OpenTurn = field(default_factory=lambda: OpenTurn(watched=True))  # by the wire
    answered: bool = False
    give_up: Callable[[], object] = lambda: None  # records a stream as far as it was read

    @property
    def calls(self) -> list[OpenCall]:
        return self.heard.calls or [OpenCall(replace(self.request, failed=True), 0)]


@dataclass(eq=False)
class WatchedTurn:
    sender: object  # the thread or task that began it
    sent: list[Sent] = field(default_factory=list)
    runs: list[ReadableSpan] = field(default_factory=list)  # Agno's: a run, and its continuations
    spans: list[ReadableSpan] = field(default_factory=list)  # those that ended within them
    typed: str = ""  # the line that the script made its question from
    notes: list[str] = field(default_factory=list)

    @property
    def last(self) -> Call:
        return self.sent[-1].calls[-1].call

    @property
    def is_busy(self) -> bool:
        running = any(run.end_time is None for run in self.runs)
        return running or not all(sent.answered for sent in self.sent)

    def as_open_turn(self) -> OpenTurn:
        """For the engine to close and save."""
        made = [call for sent in self.sent for call in sent.calls]
        calls = tuple(closing.with_agents(made, self.spans))
        said, reply, error = said_in(calls[0].request), calls[-1].reply.text, calls[-1].error
        if self.runs:
            said = str((self.runs[0].attributes or {}).get("input.value") or said)
            output = str((self.runs[-1].attributes or {}).get("output.value") or "")
            if self.runs[-1].status.status_code == StatusCode.ERROR:
                error = error or f"The run failed: {output or self.runs[-1].status.description}"
            elif not calls[-1].reply.tool_calls or calls[-1].agent != calls[0].agent:
                reply = output or reply
        turn = OpenTurn(self.typed or said, watched=True, calls=made, steps=list(_steps(calls)))
        turn.began, turn.ended = made[0].began, max(call.ended or call.began for call in made)
        turn.notes = [note for sent in self.sent for note in sent.heard.notes] + self.notes
        if calls[-1].failed and not error:
            turn.notes.append("The script did not read the reply to its end.")
        elif calls[-1].reply.tool_calls and not self.runs:
            turn.notes.append("The script sent no result for the last tool call.")
        turn.write("" if error else reply)
        turn.failure = TurnFailed(error) if error else None
        return turn


def said_in(request: Json) -> str:
    """The user's last line."""
    number = bodies.question_in(request)
    return bodies.message_of(bodies.entries(request)[number - 1]).content if number else ""


def results_in(request: Json) -> list[Json]:
    """The results of tools that the request ends with."""

    def is_result(entry: Json) -> bool:
        return bodies.is_result(entry) or entry.get("role") == "function"

    return list(takewhile(is_result, reversed(bodies.entries(request))))[::-1]


def _steps(calls: Sequence[Call]) -> Iterator[Step]:
    for call in (call for call in calls if not call.failed):
        for entry in results_in(call.request):
            for result in bodies.blocks(entry, "tool_result") or [entry]:
                yield Step("tool", "Result", bodies.message_of(result).content)
        yield from (Step("tool", "Tool", made) for made in call.reply.tool_calls)
