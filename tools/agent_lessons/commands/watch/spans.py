"""The spans of a watched script. If it makes any itself, ours stay out of the way."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any
from unittest.mock import patch

from agent_lessons.commands.watch.grouping import Grouping
from agent_lessons.commands.watch.watched_turn import WatchedTurn, on_the_clock
from agent_lessons.errors import LessonError
from agent_lessons.record.record import Json, Turn
from agent_lessons.services import phoenix
from agent_lessons.settings import Settings
from agent_lessons.tracing.llm_span import KIND, llm_attributes
from agent_lessons.tracing.provider import Tracing
from opentelemetry import trace
from opentelemetry.sdk import trace as sdk


class Spans:
    def __init__(self, project: str, settings: Settings) -> None:
        self._settings = settings
        self.script_has_a_provider = self.script_traces_itself = False
        # A process can set its provider only once, and that is the script's to do.
        with patch.object(trace, "set_tracer_provider") as set_provider:
            self.tracing = Tracing(project, settings)
        self.provider: sdk.TracerProvider = set_provider.call_args.args[0]
        self._tracer: trace.Tracer = self.provider.get_tracer("agent_lessons")

    def observe(self, grouping: Grouping) -> None:
        """See the spans of every provider. A processor of ours in the script's could be dropped."""

        def provider_made(_: sdk.TracerProvider) -> None:
            self.script_has_a_provider = True
            with suppress(
                LessonError
            ):  # its exporter would not wait for a Phoenix that is starting
                phoenix.ensure_ready(self._settings)

        def started(span: sdk.Span) -> None:
            if span.resource is not self.provider.resource:
                self.script_traces_itself = True
            elif not span.parent and "user.id" not in (span.attributes or {}):
                span.set_attribute("user.id", self._settings.user)  # a reset looks for this
            grouping.span_started(span)

        _after(sdk.TracerProvider, "__init__", provider_made)
        _after(sdk.Span, "start", started)
        _after(sdk.Span, "end", grouping.span_ended)

    def trace_of(self, turn: WatchedTurn, record: Turn) -> int:
        """Make the spans that the turn lacks, from what was sent. Returns its trace's id, or 0."""
        first = turn.runs[0].context if turn.runs else turn.sent[0].within.get_span_context()
        if self.script_traces_itself:
            return first.trace_id if first else 0
        root = None
        if not turn.runs:
            words = {KIND: "CHAIN", "input.value": record.said, "output.value": record.reply}
            root = self._start("turn", trace.INVALID_SPAN, turn.sent[0].calls[0].began, words)
            first = root.get_span_context()
        for sent in turn.sent:
            for made in sent.calls:
                span = self._start(
                    made.call.model, root or sent.within, made.began, llm_attributes(made.call)
                )
                _end(span, made.began + made.call.seconds, made.call.error)
        if root:
            _end(root, turn.sent[0].calls[0].began + record.seconds, record.error)
        return first.trace_id if first else 0

    def _start(self, name: str, parent: trace.Span, began: float, attributes: Json) -> trace.Span:
        context, time = trace.set_span_in_context(parent), int(on_the_clock(began) * 1e9)
        return self._tracer.start_span(name, context, attributes=attributes, start_time=time)


def _end(span: trace.Span, ended: float, error: str) -> None:
    span.set_status(trace.StatusCode.ERROR if error else trace.StatusCode.OK, error or None)
    span.end(int(on_the_clock(ended) * 1e9))


def _after(owner: type, name: str, then: Callable[[Any], None]) -> None:
    method = getattr(owner, name)

    @wraps(method)
    def followed(self: Any, *args: Any, **kwargs: Any) -> None:
        method(self, *args, **kwargs)
        then(self)

    setattr(owner, name, followed)
