"""Decides which of a script's calls make one turn, and when that turn is over.

An Agno run is one turn. Any other call begins a turn, unless it brings the results of the tools
that an earlier one asked for, or repeats one that failed.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
import re
import threading

from agent_lessons.debugger.watch import script
from agent_lessons.debugger.watch.watched_turn import (
    NO_LINE,
    SAME_LINE,
    Sent,
    WatchedTurn,
    results_in,
    said_in,
)
from agent_lessons.record.record import Call
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import get_current_span

_MOST_WAITING = 200  # a script may use tool calls as answers, and never send a result
AGNO = "openinference.instrumentation.agno"


class Grouping:
    def __init__(self, save: Callable[[WatchedTurn], None]) -> None:
        self._save, self._lock = save, threading.RLock()
        self._open: list[WatchedTurn] = []
        self._runs: dict[int, WatchedTurn] = {}  # by the id of each span of a run in progress
        self._line, self._notes = "", list[str]()  # the last line, and what to say of its next turn

    def hear_lines(self) -> None:
        def heard(line: str) -> None:
            self._line, self._notes = line.strip(), []

        self._notes = [NO_LINE]
        script.hear_lines(heard)

    def join(self, request: Call) -> Sent:
        within, sender = get_current_span(), _sender()
        self._end_read_streams()
        with self._lock:
            run = self._runs.get(within.get_span_context().span_id)
            turn = run if run and run.sent else self._continued_by(request, sender)
            if turn and run and turn is not run:  # as after a pause for approval
                turn.runs += run.runs
                turn.spans += run.spans
                self._runs = {key: turn if t is run else t for key, t in self._runs.items()}
            turn = turn or run or WatchedTurn(sender)
            if not turn.sent:
                self._open.append(turn)
                self._credit_the_line(turn, said_in(request.request))
            turn.sent.append(sent := Sent(turn, request, within))
            waiting = [other for other in self._open if not other.is_busy]
        not_retried = [other for other in waiting if other.sender == sender and other.last.failed]
        self._close([*not_retried, *waiting[:-_MOST_WAITING]])
        return sent

    def answered(self, sent: Sent) -> None:
        sent.answered = True
        self._close_if_over(sent.turn)

    def span_started(self, span: ReadableSpan) -> None:
        with self._lock:
            turn = self._runs.get(span.parent.span_id) if span.parent else None
            if not turn and span.instrumentation_scope and span.instrumentation_scope.name == AGNO:
                turn = WatchedTurn(_sender(), runs=[span])
            if turn and span.context:
                self._runs[span.context.span_id] = turn

    def span_ended(self, span: ReadableSpan) -> None:
        with self._lock:
            if not (turn := self._runs.get(span.context.span_id) if span.context else None):
                return
            turn.spans.append(span)
            if span in turn.runs:
                self._runs = {key: other for key, other in self._runs.items() if other is not turn}
        self._close_if_over(turn)

    def close_waiting(self) -> None:
        """The script has moved on, and will send no result for a tool that they asked for."""
        self._end_read_streams()
        self._close([turn for turn in list(self._open) if not turn.is_busy])

    def finish(self) -> None:
        for turn in list(self._open):
            for sent in turn.sent:
                sent.give_up()
            self._close([turn])

    def _credit_the_line(self, turn: WatchedTurn, question: str) -> None:
        """Only a line that was sent is recorded: another may be masked, or be a password."""
        turn.notes = self._notes
        if self._line and re.search(rf"(?<!\w){re.escape(self._line)}(?!\w)", question):
            turn.typed, self._notes = self._line, [SAME_LINE]

    def _end_read_streams(self) -> None:
        """One may have been read to its end, and left open."""
        for sent in [sent for turn in list(self._open) for sent in turn.sent if not sent.answered]:
            if sent.heard.calls and sent.heard.calls[-1].call.finish_reason:
                self.answered(sent)

    def _continued_by(self, request: Call, sender: object) -> WatchedTurn | None:
        def follows(turn: WatchedTurn) -> bool:
            if turn.last.failed:
                return turn.sender == sender and turn.sent[-1].request.request == request.request
            # The responses API can send the results alone, with no line before them.
            same_line = said_in(request.request) in ("", said_in(turn.sent[-1].request.request))
            return bool(results_in(request.request)) and same_line

        def likeness(turn: WatchedTurn) -> tuple[bool, bool]:
            before = turn.sent[-1].request.messages
            return request.messages[: len(before)] == before, turn.sender == sender

        waiting = (turn for turn in reversed(self._open) if not turn.is_busy and follows(turn))
        return max(waiting, key=likeness, default=None)

    def _close_if_over(self, turn: WatchedTurn) -> None:
        with self._lock:  # or another thread could add a call between these two looks
            if not turn.sent or turn.is_busy:
                return
            may_go_on = turn.last.reply.tool_calls or (turn.last.error and not turn.runs)
        self._close([] if may_go_on else [turn])

    def _close(self, turns: list[WatchedTurn]) -> None:
        for turn in turns:
            with self._lock:
                if turn not in self._open:
                    continue
                self._open.remove(turn)
            self._save(turn)


def _sender() -> object:
    with suppress(RuntimeError):  # no event loop is running
        return asyncio.current_task()
    return threading.current_thread()
