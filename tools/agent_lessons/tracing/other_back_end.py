"""A second home for the spans, chosen by OpenTelemetry's standard variables."""

from collections.abc import Callable
import logging
import os

from agent_lessons.kit.errors import UsageError
from agent_lessons.settings import addresses
from agent_lessons.settings.env_file import unquoted
from opentelemetry.sdk.trace import SpanProcessor


def other_back_end(warn: Callable[[str], None]) -> SpanProcessor | None:
    """`warn` is called once at most, from any thread, if the back end does not take the spans."""
    name, url = _setting("ENDPOINT")
    if not url or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

    timeout = None if _setting("TIMEOUT")[1] else 1  # a dead back end must not hold up the exit
    root = addresses.root_url(name, url)
    protocol_name, protocol = _setting("PROTOCOL")
    exporter: SpanExporter
    if protocol in ("", "http/protobuf"):
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        exporter = over_http.OTLPSpanExporter(
            addresses.traces_url(name, url) if "TRACES" in name else f"{root}/v1/traces",
            certificate_file=_setting("CERTIFICATE")[1] or os.environ.get("SSL_CERT_FILE"),
            timeout=timeout,
        )
    elif protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        # With no scheme gRPC uses TLS, which is right for any back end but one on this machine.
        is_plain = "://" in url or addresses.is_loopback(root)
        exporter = over_grpc.OTLPSpanExporter(root if is_plain else url, timeout=timeout)
    else:
        raise UsageError(f"{protocol_name} must be http/protobuf or grpc. Correct it.")
    warning = (
        "The second tracing back end did not take the spans. "
        f"Check {name} and OTEL_EXPORTER_OTLP_HEADERS."
    )
    logger = logging.getLogger("opentelemetry.exporter")
    logger.propagate = False
    logger.handlers = [_Once(lambda: warn(warning))]
    return BatchSpanProcessor(exporter)


def _setting(ending: str) -> tuple[str, str]:
    """The name and the value of the variable in force. One for traces alone comes first."""
    for name in (f"OTEL_EXPORTER_OTLP_TRACES_{ending}", f"OTEL_EXPORTER_OTLP_{ending}"):
        if value := unquoted(os.environ.get(name, "").strip()):
            break
    return name, value


class _Once(logging.Handler):
    def __init__(self, act: Callable[[], None]) -> None:
        super().__init__(logging.ERROR)
        self._act = act

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL + 1)
        self._act()
