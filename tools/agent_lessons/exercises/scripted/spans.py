"""Reads the spans that a lesson exports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_lessons.exercises.scripted.reply import Json
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass(frozen=True)
class Span:
    name: str
    project: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: Json
    failed: bool
    start: int
    end: int
    source: Any = field(repr=False)

    @property
    def kind(self) -> str:
        return str(self.attributes.get("openinference.span.kind", ""))


def read_spans(protobuf: bytes) -> Iterator[Span]:
    def plain(attributes: Any) -> Json:
        kinds = ((item, item.value.WhichOneof("value")) for item in attributes)
        return {item.key: getattr(item.value, kind) for item, kind in kinds if kind}

    for batch in ExportTraceServiceRequest.FromString(protobuf).resource_spans:
        project = plain(batch.resource.attributes).get("openinference.project.name", "")
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            yield Span(
                span.name,
                project,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                plain(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span,
            )
