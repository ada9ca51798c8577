"""The spans of a watched script. If it makes any itself, ours stay out of the way."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
import secrets
from typing import Any

from agent_lessons.debugger.watch.grouping import Grouping
from agent_lessons.debugger.watch.watched_turn import WatchedTurn
from agent_lessons.kit.errors import LessonError
from agent_lessons.patches import patch
from agent_lessons.record.record import Call
from agent_lessons.services import phoenix
from agent_lessons.settings import Settings
from agent_lessons.tracing.llm_span import llm_attributes
from agent_lessons.tracing.provider import Trace, Tracing, nanoseconds
from opentelemetry import trace
from opentelemetry.sdk import trace as sdk


class Spans:
    def __init__(self, project: str, settings: Settings) -> None:
        self._settings, self._traces = settings, {0}
        self.script_has_a_provider = self.script_traces_itself = False
        self.tracing = Tracing(project, settings, is_global=False)

    def observe(self, grouping: Grouping) -> None:
        """See the spans of every provider. A processor of ours in the script's could be dropped."""

        def provider_made(_: sdk.TracerProvider) -> None:
            self.script_has_a_provider = True
            # Its exporter would not wait for a Phoenix that is starting.
            with suppress(LessonError):
                phoenix.ensure_ready(self._settings)

        def started(span: sdk.Span) -> None:
            if span.resource is not self.tracing.provider.resource:
                self.script_traces_itself = True
            elif not span.parent and "user.id" not in (span.attributes or {}):
                span.set_attribute("user.id", self._settings.user)  # a reset looks for this
            grouping.span_started(span)

        patch("watch sees a script's own provider", partial(_then, provider_made))
        patch("watch sees each span start", partial(_then, started))
        patch("watch sees each span end", partial(_then, grouping.span_ended))

    def trace_of(self, turn: WatchedTurn) -> Trace | None:
        """The trace that the script or Agno has made for the turn, if there is one."""
        if not (turn.runs or self.script_traces_itself):
            return None
        first = turn.runs[0].context if turn.runs else turn.sent[0].within.get_span_context()
        trace_id = first.trace_id if first else 0
        link = self.tracing.link("traces", trace.format_trace_id(trace_id)) if trace_id else ""
        # A trace that the script made may hold many turns, and each needs an id.
        turn_id = secrets.randbits(128) if trace_id in self._traces else trace_id
        self._traces.add(turn_id)
        return Trace(trace.format_trace_id(turn_id), link, turn.spans)

    def add_calls(self, turn: WatchedTurn, root: trace.Span) -> None:
        """Make the LLM spans, from what was sent."""
        for sent in () if self.script_traces_itself else turn.sent:
            for made in sent.calls:
                add_llm_span(
                    self.tracing, made.call, made.began, sent.within if turn.runs else root
                )


def add_llm_span(tracing: Tracing, call: Call, began: float, parent: trace.Span) -> None:
    span = tracing.provider.get_tracer("agent_lessons").start_span(
        call.model,
        trace.set_span_in_context(parent),
        attributes=llm_attributes(call),
        start_time=nanoseconds(began),
    )
    Trace("", "", [], span).end_with(call.reply.text, call.error)
    span.end(nanoseconds(began + call.seconds))


def _then(then: Callable[[Any], None], method: Any, owner: Any, args: Any, kwargs: Any) -> None:
    method(*args, **kwargs)
    then(owner)
