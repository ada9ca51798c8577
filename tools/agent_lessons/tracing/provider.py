"""Sends every span to Phoenix, and to any other OpenTelemetry back end."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
import logging
import os
import time
from typing import TYPE_CHECKING, Any

from agent_lessons import console
from agent_lessons.record.open_turn import ALREADY_FAILED, OpenTurn, current_turn
from agent_lessons.settings import Settings
from agent_lessons.text import redacted, storable
from agent_lessons.tracing import instrumentor
from agent_lessons.tracing.delivery import Delivery
from agent_lessons.tracing.llm_span import KIND, llm_attributes
from agent_lessons.tracing.other_back_end import other_back_end
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

if TYPE_CHECKING:
    from agent_lessons.tracing.collector import Collector

# These trace their own handshakes and HTTP requests, as traces that belong to no turn.
_UNWANTED = ("mcp-python-sdk", "fastmcp", "fastapi")
_FIRST_PART = "llm.output_messages.0.message.contents.0.message_content."
_MESSAGES = "llm.input_messages."
_active: list["Tracing"] = []


@dataclass
class Trace:
    """Where a turn is in Phoenix, and the spans that have ended there."""

    turn_id: str
    link: str
    spans: list[ReadableSpan]
    root: trace.Span = trace.INVALID_SPAN  # if the course has made it

    def end_with(self, reply: str, error: str) -> None:
        self.root.set_attribute("output.value", reply)
        self.root.set_status(
            trace.StatusCode.ERROR if error else trace.StatusCode.OK, error or None
        )


class Tracing:
    """One project's spans, from now until `shutdown`."""

    def __init__(self, project: str, settings: Settings, is_global: bool = True) -> None:
        """A process can set its global provider only once, and a watched script may want to."""
        self.provider = _provider()
        if is_global and trace.get_tracer_provider() is not self.provider:
            trace.set_tracer_provider(self.provider)
        self.delivery = Delivery(settings)
        self.link = self.delivery.api.link
        self._other = other_back_end(console.warn)
        self._resource = Resource({"openinference.project.name": project, "service.name": project})
        self._open_turns: dict[int, list[ReadableSpan]] = {}
        self._collector: Collector | None = None
        self._tracer = self.provider.get_tracer("agent_lessons")
        instrumentor.install()
        _active.append(self)

    @contextmanager
    def of_turn(
        self, turn: OpenTurn, owner: Mapping[str, str], made: Trace | None
    ) -> Iterator[Trace]:
        if made:
            yield made
            return
        with self.root({"input.value": turn.said, **owner}, turn.began, turn.ended) as (
            root,
            spans,
        ):
            ids = root.get_span_context()
            turn_id = trace_id = trace.format_trace_id(ids.trace_id)
            if getattr(root, "parent", None):  # an experiment's turns share a trace, and not an id
                turn_id = trace.format_span_id(ids.span_id) + trace_id[:16]
            yield Trace(turn_id, self.link("traces", trace_id), spans, root)

    @contextmanager
    def root(
        self, attributes: Mapping[str, str], began: float | None = None, ended: float | None = None
    ) -> Iterator[tuple[trace.Span, list[ReadableSpan]]]:
        """A turn's root span, and the list that collects the spans below it."""
        # An experiment links each result to the span that Phoenix opened, so a turn goes below it.
        scope = getattr(trace.get_current_span(), "instrumentation_scope", None)
        in_experiment = scope and scope.name.startswith("phoenix.")
        with self._tracer.start_as_current_span(
            "turn",
            context=None if in_experiment else trace.set_span_in_context(trace.INVALID_SPAN),
            attributes={KIND: "CHAIN", **attributes},
            start_time=nanoseconds(began),
            record_exception=False,
            end_on_exit=False,
        ) as span:
            trace_id = span.get_span_context().trace_id
            try:
                yield span, self._open_turns.setdefault(trace_id, [])
            finally:
                del self._open_turns[trace_id]
                span.end(nanoseconds(ended))

    def collector_url(self) -> str:
        """Started on first use: only a lesson with an exporter of its own needs it."""
        from agent_lessons.tracing.collector import Collector

        self._collector = self._collector or Collector(self.take)
        return self._collector.url

    def take(self, span: ReadableSpan) -> None:
        ended = self._open_turns.get(span.context.trace_id, []) if span.context else []
        span = _scrubbed(span, self._resource.merge(span.resource), _true_status(span, ended))
        ended.append(span)
        self.delivery.add(span)
        if self._other:
            self._other.on_end(span)

    def shutdown(self) -> None:
        _active.remove(self)
        if self._collector:
            self._collector.close()
        self.delivery.finish()
        if self._other:
            self._other.shutdown()


def on_the_clock(monotonic: float) -> float:
    return time.time() - time.monotonic() + monotonic


def nanoseconds(monotonic: float | None) -> int | None:
    return None if monotonic is None else int(on_the_clock(monotonic) * 1e9)


class _ToTheActiveLesson(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        scope = span.instrumentation_scope
        if _active and not (scope and scope.name in _UNWANTED):
            _active[-1].take(span)


@cache
def _provider() -> TracerProvider:
    """One for the process, however many lessons it runs."""
    os.environ.pop("OTEL_SDK_DISABLED", None)  # a turn's id is its trace's
    provider = TracerProvider(
        sampler=ALWAYS_ON,
        resource=Resource({}),
        # Each message takes two attributes or more, and by default a span keeps only 128.
        span_limits=SpanLimits(
            max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
        ),
        shutdown_on_exit=False,
    )
    provider.add_span_processor(_ToTheActiveLesson())
    # A cancelled stream's generators close out of order, which this logger calls an error.
    logging.getLogger("opentelemetry.context").disabled = True
    # A second lesson in one process instruments again, which does no harm.
    logging.getLogger("opentelemetry.instrumentation.instrumentor").setLevel(logging.ERROR)
    return provider


def _as_sent(span: ReadableSpan) -> Mapping[str, Any]:
    """An instrumentor lists the messages that it was given, which are not always those sent."""
    attributes, span_id = span.attributes or {}, span.context and span.context.span_id
    turn = current_turn()
    calls = [made.call for made in turn.calls if made.span_id == span_id] if turn else []
    if not calls or attributes.get(KIND) != "LLM":
        return attributes
    if calls[-1].thinking and f"{_FIRST_PART}type" not in attributes:
        thought = {f"{_FIRST_PART}type": "reasoning", f"{_FIRST_PART}text": calls[-1].thinking}
        attributes = {**attributes, **thought}
    messages = calls[-1].messages
    results = ((n, message) for n, message in enumerate(messages) if message.role == "tool")
    if not calls[-1].mends and all(
        attributes.get(f"{_MESSAGES}{n}.message.content") == result.content for n, result in results
    ):
        return attributes
    others = {key: value for key, value in attributes.items() if not key.startswith(_MESSAGES)}
    ours = llm_attributes(calls[-1])
    return others | {key: ours[key] for key in ours if key.startswith((_MESSAGES, "input."))}


def _true_status(span: ReadableSpan, ended: Sequence[ReadableSpan]) -> trace.Status:
    """Red is for what failed, and not for what was stopped because something else had."""
    if ALREADY_FAILED in (span.status.description or ""):
        return trace.Status(trace.StatusCode.UNSET)
    attributes, own_id = span.attributes or {}, span.context and span.context.span_id
    # Agno's instrumentor calls a streamed run OK even if it ended at its model's error.
    if attributes.get(KIND) == "AGENT" and "output.value" not in attributes and span.status.is_ok:
        children = [child for child in ended if child.parent and child.parent.span_id == own_id]
        return children[-1].status if children else span.status
    return span.status


def _scrubbed(span: ReadableSpan, resource: Resource, status: trace.Status) -> ReadableSpan:
    """A copy with no key in it (servers echo keys in errors), and none of what OTLP refuses."""

    def text(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [text(item) for item in value]
        return redacted(storable(value)) if isinstance(value, str) else value

    def texts(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        return {key: text(value) for key, value in (attributes or {}).items()}

    return ReadableSpan(
        name=text(span.name),
        context=span.context,
        parent=span.parent,
        resource=resource,
        attributes=texts(_as_sent(span)),
        events=[
            Event(event.name, texts(event.attributes), event.timestamp) for event in span.events
        ],
        links=span.links,
        kind=span.kind,
        status=trace.Status(status.status_code, text(status.description)),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
