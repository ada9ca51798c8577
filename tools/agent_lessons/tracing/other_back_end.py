"""A second home for the spans, chosen by OpenTelemetry's standard variables."""

import logging
import os

from agent_lessons import console
from agent_lessons.errors import UsageError
from opentelemetry.sdk.trace import SpanProcessor


def other_back_end() -> SpanProcessor | None:
    if not _setting("ENDPOINT") or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

    timeout = None if _setting("TIMEOUT") else 1  # so that a dead back end cannot hold up the exit
    protocol = _setting("PROTOCOL") or "http/protobuf"
    exporter: SpanExporter
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        exporter = over_http.OTLPSpanExporter(timeout=timeout)
    elif protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        exporter = over_grpc.OTLPSpanExporter(timeout=timeout)
    else:
        raise UsageError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc. Correct it.")
    logger = logging.getLogger("opentelemetry.exporter")
    logger.propagate = False
    logger.addHandler(_OneNote(logging.ERROR))
    return BatchSpanProcessor(exporter)


def _setting(name: str) -> str | None:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, names)), None)


class _OneNote(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.warn(
            "The second tracing back end did not take the spans. "
            "Check OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS."
        )
        self.setLevel(logging.CRITICAL + 1)
