"""Sends every span to Phoenix, and to any other OpenTelemetry back end."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
import logging
import os
import sys
from typing import TYPE_CHECKING, Any

from agent_lessons import console
from agent_lessons.record.open_turn import current_turn
from agent_lessons.settings import Settings
from agent_lessons.text import redacted, storable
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
_MESSAGES = "llm.input_messages."
_active: list["Tracing"] = []


class Tracing:
    """One project's spans, from now until `shutdown`."""

    def __init__(self, project: str, settings: Settings) -> None:
        self.delivery = Delivery(settings)
        self.link = self.delivery.api.link
        self._other = other_back_end(console.warn)
        self._resource = Resource({"openinference.project.name": project, "service.name": project})
        self._open_turns: dict[int, list[ReadableSpan]] = {}
        self._unsent_traces: set[int] = set()
        self._collector: Collector | None = None
        self._tracer = _provider().get_tracer("agent_lessons")
        _instrument_only_imported_models()
        _active.append(self)

    @contextmanager
    def root(
        self, attributes: Mapping[str, str]
    ) -> Iterator[tuple[trace.Span, list[ReadableSpan]]]:
        """A turn's root span, and the list that collects the spans below it."""
        # An experiment links each result to the span that Phoenix opened, so a turn goes below it.
        scope = getattr(trace.get_current_span(), "instrumentation_scope", None)
        in_experiment = scope and scope.name.startswith("phoenix.")
        with self._tracer.start_as_current_span(
            "turn",
            context=None if in_experiment else trace.set_span_in_context(trace.INVALID_SPAN),
            attributes={KIND: "CHAIN", **attributes},
            record_exception=False,
        ) as span:
            trace_id = span.get_span_context().trace_id
            try:
                yield span, self._open_turns.setdefault(trace_id, [])
            finally:
                del self._open_turns[trace_id]

    @contextmanager
    def unsent(self) -> Iterator[None]:
        """The block's spans go nowhere, whichever provider makes them."""
        with self.root({}) as (span, _):
            self._unsent_traces.add(span.get_span_context().trace_id)
            yield

    def collector_url(self) -> str:
        """Started on first use: only a lesson with an exporter of its own needs it."""
        from agent_lessons.tracing.collector import Collector

        self._collector = self._collector or Collector(self.take)
        return self._collector.url

    def take(self, span: ReadableSpan) -> None:
        if span.context and span.context.trace_id in self._unsent_traces:
            return
        span = _scrubbed(span, self._resource.merge(span.resource))
        if span.context:
            self._open_turns.get(span.context.trace_id, []).append(span)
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


class _ToTheActiveLesson(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        scope = span.instrumentation_scope
        if _active and not (scope and scope.name in _UNWANTED):
            _active[-1].take(span)


@cache
def _provider() -> TracerProvider:
    """A process can set its provider only once, however many lessons it runs."""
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
    trace.set_tracer_provider(provider)
    # A cancelled stream's generators close out of order, which this logger calls an error.
    logging.getLogger("opentelemetry.context").disabled = True
    # A second lesson in one process instruments again, which does no harm.
    logging.getLogger("opentelemetry.instrumentation.instrumentor").setLevel(logging.ERROR)
    return provider


def _as_sent(span: ReadableSpan) -> Mapping[str, Any]:
    """An instrumentor lists the messages that it was given, which are not always those sent."""
    attributes, span_id = span.attributes or {}, span.context and span.context.span_id
    calls = [made.call for made in current_turn().calls if made.span_id == span_id]
    if not calls or attributes.get(KIND) != "LLM":
        return attributes
    messages = calls[-1].messages
    results = ((n, message) for n, message in enumerate(messages) if message.role == "tool")
    if not calls[-1].turns_trimmed and all(
        attributes.get(f"{_MESSAGES}{n}.message.content") == result.content for n, result in results
    ):
        return attributes
    others = {key: value for key, value in attributes.items() if not key.startswith(_MESSAGES)}
    ours = llm_attributes(calls[-1])
    return others | {key: ours[key] for key in ours if key.startswith((_MESSAGES, "input."))}


def _scrubbed(span: ReadableSpan, resource: Resource) -> ReadableSpan:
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
