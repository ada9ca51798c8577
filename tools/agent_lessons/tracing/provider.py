"""Sends every span to the turn's record, to Phoenix, and to any other OpenTelemetry back end."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
import logging
import os
import sys
from typing import Any

from agent_lessons.settings import Settings
from agent_lessons.text import redacted, storable
from agent_lessons.tracing.delivery import Delivery
from agent_lessons.tracing.other_back_end import other_back_end
from agent_lessons.turns.from_spans import KIND
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON


class Tracing(SpanProcessor):
    def __init__(self, project: str, settings: Settings) -> None:
        self.delivery = Delivery(settings)
        self._other = other_back_end()
        self._open_turns: dict[int, list[ReadableSpan]] = {}
        os.environ.pop("OTEL_SDK_DISABLED", None)  # the record is made of spans
        provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=Resource({"openinference.project.name": project, "service.name": project}),
            # Each message takes two attributes or more, and by default a span keeps only 128.
            span_limits=SpanLimits(
                max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
            ),
            shutdown_on_exit=False,
        )
        provider.add_span_processor(self)
        trace.set_tracer_provider(provider)
        self._tracer = provider.get_tracer("agent_lessons")
        # A cancelled stream's generators close out of order, which this logger calls an error.
        logging.getLogger("opentelemetry.context").disabled = True
        _instrument_only_imported_models()

    @contextmanager
    def root(
        self, attributes: Mapping[str, str]
    ) -> Iterator[tuple[trace.Span, list[ReadableSpan]]]:
        """A turn's root span, and the list that collects the spans below it."""
        with self._tracer.start_as_current_span(
            "turn",
            context=trace.set_span_in_context(trace.INVALID_SPAN),
            attributes={KIND: "CHAIN", **attributes},
            record_exception=False,
        ) as span:
            trace_id = span.get_span_context().trace_id
            try:
                yield span, self._open_turns.setdefault(trace_id, [])
            finally:
                del self._open_turns[trace_id]

    def on_end(self, span: ReadableSpan) -> None:
        # The MCP libraries trace their own handshake, as traces that belong to no turn.
        if span.instrumentation_scope and "mcp" in span.instrumentation_scope.name.lower():
            return
        span = _scrubbed(span)
        if span.context and span.context.trace_id in self._open_turns:
            self._open_turns[span.context.trace_id].append(span)
        self.delivery.add(span)
        if self._other:
            self._other.on_end(span)

    def shutdown(self) -> None:
        self.delivery.finish()
        if self._other:
            self._other.shutdown()


def _scrubbed(span: ReadableSpan) -> ReadableSpan:
    """A copy with no key in it (servers echo keys in errors), and none of what OTLP refuses."""

    def text(value: Any) -> Any:
        return redacted(storable(value)) if isinstance(value, str) else value

    def texts(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        return {key: text(value) for key, value in (attributes or {}).items()}

    return ReadableSpan(
        name=text(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=texts(span.attributes),
        events=[
            Event(event.name, texts(event.attributes), event.timestamp) for event in span.events
        ],
        links=span.links,
        kind=span.kind,
        status=trace.Status(span.status.status_code, text(span.status.description)),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _instrument_only_imported_models() -> None:
    """Agno's instrumentor imports every provider's SDK to find the model classes, for seconds."""
    instrumentor: Any = sys.modules.get("openinference.instrumentation.agno")
    if instrumentor is None:
        return

    def imported_models() -> list[type]:
        from agno.models.base import Model

        found: list[Any] = list(Model.__subclasses__())
        for model in found:
            found += [subclass for subclass in model.__subclasses__() if subclass not in found]
        # Subclasses first, or a method that they inherit would be wrapped twice.
        return sorted(found, key=lambda model: -len(model.__mro__))

    instrumentor.find_model_subclasses = imported_models
