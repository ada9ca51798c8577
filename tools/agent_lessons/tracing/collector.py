"""An OTLP/HTTP collector on loopback, for a lesson that makes its own tracer provider.

Its spans then go the way of all the others: scrubbed of keys, and held until Phoenix is up.
"""

from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
import logging
import secrets
from socketserver import ThreadingTCPServer
import threading
from typing import Any
import zlib

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

_GZIP_OR_DEFLATE = zlib.MAX_WBITS + 32


class Collector(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, take: Callable[[ReadableSpan], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.take = take
        self.root = f"/{secrets.token_hex(16)}"  # any program or web page can reach loopback
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.root}"
        # The exporter leaves out a text that is not valid Unicode, and would print a traceback.
        logging.getLogger("opentelemetry.exporter.otlp.proto.common._internal").disabled = True
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: Any) -> None:
        """A sender that hangs up, as at Ctrl-C, is no reason for a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(self._accept(body))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _accept(self, body: bytes) -> HTTPStatus:
        if self.path != f"{self.server.root}/v1/traces":
            return HTTPStatus.NOT_FOUND
        try:
            if self.headers.get("Content-Encoding") in ("gzip", "deflate"):
                body = zlib.decompress(body, _GZIP_OR_DEFLATE)
            spans = list(_spans(body))
        except (DecodeError, zlib.error, ValueError):
            return HTTPStatus.BAD_REQUEST
        for span in spans:
            self.server.take(span)
        return HTTPStatus.OK

    def log_message(self, *_: Any) -> None:
        """It would write each request into the chat."""


def _spans(protobuf: bytes) -> Iterator[ReadableSpan]:
    for batch in ExportTraceServiceRequest.FromString(protobuf).resource_spans:
        for scoped in batch.scope_spans:
            for span in scoped.spans:
                code, parent = StatusCode(span.status.code), span.parent_span_id
                yield ReadableSpan(
                    name=span.name,
                    context=_context(span.trace_id, span.span_id),
                    parent=_context(span.trace_id, parent) if parent else None,
                    resource=Resource(_attributes(batch.resource.attributes)),
                    attributes=_attributes(span.attributes),
                    events=[
                        Event(event.name, _attributes(event.attributes), event.time_unix_nano)
                        for event in span.events
                    ],
                    links=[Link(_context(link.trace_id, link.span_id)) for link in span.links],
                    kind=SpanKind(max(span.kind - 1, 0)),  # OTLP's 0 is "unspecified"
                    status=Status(code, span.status.message or None),
                    start_time=span.start_time_unix_nano,
                    end_time=span.end_time_unix_nano,
                    instrumentation_scope=InstrumentationScope(scoped.scope.name),
                )


def _context(trace_id: bytes, span_id: bytes) -> SpanContext:
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, sampled)


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs if pair.value.WhichOneof("value")}


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
