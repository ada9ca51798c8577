"""A scripted model server and a trace collector, for tests and exercise checks.

No lesson answers from these. They exist so that what a lesson *sends* can be judged offline.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import json
import os
import re
import threading
from typing import Any, Self

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    calls: Sequence[tuple[str, str]] = ()  # each a tool's name, and its arguments as JSON text
    finish: str | None = "stop"  # None ends a stream with no finish reason
    status: int = 200  # with any other, `text` is the error's message
    usage: bool = True
    blocks: Sequence[Json] | None = None  # Anthropic's content, in place of `text`
    raw: str | None = None  # the whole body, exactly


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


class Server(ThreadingHTTPServer):
    """Speaks the OpenAI and Anthropic APIs, and takes spans as Phoenix does.

    Each request gets the next reply in `script`, or what `respond` returns once that is empty.
    """

    request_queue_size = 128

    def __init__(self, *script: Reply | str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque(script)
        self.respond: Callable[[Json], Reply | str] = lambda _: f"Reply {len(self.requests)}."
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self.spans: list[Span] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def settings(self) -> dict[str, str]:
        """The settings that point every lesson here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_MODEL_ID": "scripted",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_MODEL_ID": "scripted",
            "PHOENIX_COLLECTOR_ENDPOINT": self.url,
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        with suppress(ConnectionError):  # a lesson that was cancelled or killed hangs up
            raise  # the exception that the caller is handling


def without_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """An environment through which no real key, endpoint or .env can reach a lesson."""
    ours = ("OPENAI_", "ANTHROPIC_", "PHOENIX_", "OTEL_", "LESSONS_", "OPENINFERENCE_")
    kept = {
        name: value
        for name, value in environment.items()
        if not name.upper().startswith(ours) and not name.upper().endswith("_PROXY")
    }
    return kept | {"LESSONS_ENV_FILE": os.devnull}


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path == "/arize_phoenix_version":
            self._send(200, "0 (scripted)")
        elif self.path.startswith("/v1/projects?"):
            self._send(200, '{"data": []}')
        else:
            self._send(404, "{}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.headers.append({"path": self.path} | dict(self.headers))
        route = self.path.partition("?")[0]
        if route == "/v1/traces":
            self.server.spans += list(_spans(body))
            self._send(200, "")
        elif route in ("/v1/chat/completions", "/v1/messages"):
            self._answer(json.loads(body), anthropic=route == "/v1/messages")
        else:
            self._send(404, "{}")

    def _answer(self, request: Json, anthropic: bool) -> None:
        server = self.server
        server.requests.append(request)
        reply = server.script.popleft() if server.script else server.respond(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.raw is not None:
            self._send(reply.status, reply.raw, stream=reply.raw.startswith("data:"))
        elif reply.status != 200:
            self._send(reply.status, json.dumps({"error": {"message": reply.text}}))
        elif anthropic:
            self._send(200, json.dumps(_anthropic_message(request, reply)))
        elif request.get("stream"):
            chunks = _chunks(request, reply, len(server.requests))
            events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
            self._send(200, events + "data: [DONE]\n\n" * bool(reply.finish), stream=True)
        else:
            self._send(200, json.dumps(_completion(request, reply, len(server.requests))))

    def _send(self, status: int, body: str, stream: bool = False) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if stream else "application/json")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


def tokens_in(request: Json) -> int:
    """The scripted server counts a word as a token."""
    return len(json.dumps(request["messages"]).split())


def _tokens_out(reply: Reply) -> int:
    return len((reply.text or "").split()) + len(reply.calls)


def _envelope(request: Json, kind: str, choices: list[Json], counted: Reply | None = None) -> Json:
    body = {"id": "1", "object": kind, "created": 1, "model": request["model"], "choices": choices}
    if counted and counted.usage:
        read, written = tokens_in(request), _tokens_out(counted)
        usage = {"prompt_tokens": read, "completion_tokens": written}
        body["usage"] = usage | {"total_tokens": read + written}
    return body


def _tool_calls(reply: Reply, number: int) -> Iterator[Json]:
    for index, (name, arguments) in enumerate(reply.calls):
        function = {"name": name, "arguments": arguments}
        yield {"id": f"call_{number}_{index}", "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str | None:
    return "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish


def _completion(request: Json, reply: Reply, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = list(_tool_calls(reply, number))
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _envelope(request, "chat.completion", [choice], reply)


def _chunks(request: Json, reply: Reply, number: int) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _envelope(request, "chat.completion.chunk", [choice])

    yield chunk({"role": "assistant"})
    for word in re.findall(r"\s*\S+|\s+", reply.text or ""):
        yield chunk({"content": word})
    for index, call in enumerate(_tool_calls(reply, number)):
        yield chunk({"tool_calls": [call | {"index": index}]})
    if reply.finish:
        yield chunk({}, _finish_reason(reply))
        yield _envelope(request, "chat.completion.chunk", [], reply)


def _anthropic_message(request: Json, reply: Reply) -> Json:
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": text if reply.blocks is None else list(reply.blocks),
        "stop_reason": "max_tokens" if reply.finish == "length" else "end_turn",
        "usage": {"input_tokens": tokens_in(request), "output_tokens": _tokens_out(reply)},
    }


def _spans(protobuf: bytes) -> Iterator[Span]:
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
