"""A turn of a watched script, and how its record is read off the calls alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
import time

from agent_lessons.engine import closing
from agent_lessons.record import bodies
from agent_lessons.record.open_turn import OpenCall, OpenTurn
from agent_lessons.record.record import Call, Json, Step, Turn
from agent_lessons.text import redacted, storable
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Span, StatusCode


@dataclass(eq=False)
class Sent:
    """One request of the script's. It is two calls if a stand-in had to answer."""

    turn: "WatchedTurn"
    request: Call
    within: Span  # the span that was current
    heard: OpenTurn = field(default_factory=OpenTurn)  # where the wire writes
    mend: str = ""
    answered: bool = False
    give_up: Callable[[], object] = lambda: None  # records a stream as far as it was read

    @property
    def calls(self) -> list[OpenCall]:
        *refused, last = self.heard.calls or [OpenCall(replace(self.request, failed=True), 0)]
        mends = (self.mend,) if self.mend else ()  # in the reply, the wire has changed nothing
        return [*refused, replace(last, call=replace(last.call, mends=mends))]


@dataclass(eq=False)
class WatchedTurn:
    sender: object  # the thread or task that began it
    sent: list[Sent] = field(default_factory=list)
    runs: list[ReadableSpan] = field(default_factory=list)  # Agno's: a run, and its continuations
    spans: list[ReadableSpan] = field(default_factory=list)  # those that ended within them

    @property
    def last(self) -> Call:
        return self.sent[-1].calls[-1].call

    @property
    def is_busy(self) -> bool:
        running = any(run.end_time is None for run in self.runs)
        return running or not all(sent.answered for sent in self.sent)

    def record(self) -> Turn:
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
        notes = [note for sent in self.sent for note in sent.heard.notes]
        if calls[-1].failed and not error:
            notes.append("The script did not read the reply to its end.")
        elif calls[-1].reply.tool_calls and not self.runs:
            notes.append("The script sent no result for the last tool call.")
        began, ended = made[0].began, max(call.ended or call.began for call in made)
        only_tools = len(calls) if calls[-1].reply.tool_calls else None
        return Turn(
            said=redacted(storable(said)),
            reply="" if error else redacted(storable(reply)),
            calls=calls,
            seconds=ended - began,
            error=redacted(storable(error), words_too=True),
            notes=tuple(dict.fromkeys(notes)),
            steps=tuple(_steps(calls)),
            reply_call=None if error else only_tools or closing.reply_call(reply, calls),
            time=datetime.fromtimestamp(on_the_clock(began)).astimezone().isoformat(),
        )


def on_the_clock(monotonic: float) -> float:
    return time.time() - time.monotonic() + monotonic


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
