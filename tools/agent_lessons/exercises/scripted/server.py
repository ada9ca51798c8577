"""The HTTP server, on loopback, and where one provider's may differ from another's."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import json
import os
import threading
from typing import Any, Self

from agent_lessons.exercises.scripted import anthropic_api, openai_api
from agent_lessons.exercises.scripted.reply import Json, Reply
from agent_lessons.exercises.scripted.spans import Span, read_spans

_REFUSED_RETRIES = 2
_STREAM_OPENINGS = ("data:", "event:", ":")


class Provider:
    """The plainest server of both APIs. The tests subclass it, to act as real providers do."""

    path = "/v1"  # what comes before /chat/completions

    def read(self, request: Json) -> Json | Reply:
        """The request as the model will see it, or a refusal, which leaves the script alone."""
        return request

    def error(self, status: int, words: str) -> object:
        return {"error": {"message": words}}

    def whole(self, completion: Json) -> Json:
        """A chat completion, as this provider writes it."""
        return completion

    def streamed(self, chunks: list[Json]) -> Iterable[Json | str]:
        """The same for a stream. A string is sent as a comment."""
        return chunks


class Server(ThreadingHTTPServer):
    """Speaks the OpenAI and Anthropic APIs, and takes spans as Phoenix does.

    Each request gets the next reply in `script`, or what `respond` returns once that is empty.
    A 429 or a 5xx lasts: the next two identical requests get it again, and are kept in `retries`.
    """

    request_queue_size = 128

    def __init__(self, *script: Reply | str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque(script)
        self.respond: Callable[[Json], Reply | str] = lambda _: f"Reply {len(self.requests)}."
        self.provider = Provider()
        self.requests: list[Json] = []
        self.retries: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self.embedded: list[str] = []
        self.spans: list[Span] = []
        self._still_busy: dict[bytes, list[Reply]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def settings(self) -> dict[str, str]:
        """The settings that point every lesson here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}{self.provider.path}",
            "OPENAI_MODEL_ID": "scripted",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_MODEL_ID": "scripted",
            "LESSONS_EMBEDDING_URL": f"{self.url}/v1",
            "LESSONS_EMBEDDING_MODEL_ID": "scripted",
            "LESSONS_RERANK_URL": f"{self.url}/v1",
            "LESSONS_RERANK_MODEL_ID": "scripted",
            "PHOENIX_COLLECTOR_ENDPOINT": self.url,
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        with suppress(ConnectionError):  # a lesson that was cancelled or killed hangs up
            raise  # the exception that the caller is handling

    def reply_to(self, body: bytes) -> tuple[Json, Reply]:
        """The request as the model sees it, and its reply."""
        request = json.loads(body)
        with suppress(KeyError, IndexError):
            refusal = self._still_busy[body].pop()
            self.retries.append(request)
            return request, refusal
        self.requests.append(request)
        seen = self.provider.read(request)
        if isinstance(seen, Reply):
            seen, reply = request, seen
        else:
            scripted = self.script.popleft() if self.script else self.respond(seen)
            reply = Reply(scripted) if isinstance(scripted, str) else scripted
        if reply.is_busy and not reply.once:
            self._still_busy.setdefault(body, []).extend([reply] * _REFUSED_RETRIES)
        return seen, reply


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
            self._send("0 (scripted)")
        elif self.path.startswith("/v1/projects?"):
            self._send('{"data": []}')
        else:
            self._send("{}", 404)

    def do_POST(self) -> None:
        body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
        if len(body) < size:  # the lesson was killed as it sent this
            return
        self.server.headers.append({"path": self.path} | dict(self.headers))
        route = self.path.partition("?")[0]
        if route == "/v1/traces":
            self.server.spans += list(read_spans(body))
            self._send("")
        elif route == "/v1/embeddings":
            self.server.embedded += (texts := json.loads(body)["input"])
            self._send(json.dumps(openai_api.embeddings(texts)))
        elif route == "/v1/rerank":
            self._send(json.dumps(openai_api.reranked(json.loads(body))))
        elif route in (f"{self.server.provider.path}/chat/completions", "/v1/messages"):
            request, reply = self.server.reply_to(body)
            headers = {"retry-after-ms": "1"} if reply.is_busy else {}  # so that no test waits
            text = self._written(request, reply, anthropic=route == "/v1/messages")
            self._send(text, reply.status, {**headers, **reply.headers})
        else:
            self._send("{}", 404)

    def _written(self, request: Json, reply: Reply, anthropic: bool) -> str:
        provider, exchange = self.server.provider, (request, reply, len(self.server.requests))
        if reply.raw is not None:
            return reply.raw
        if reply.status != 200:
            return json.dumps(provider.error(reply.status, reply.text or ""))
        if not request.get("stream"):
            if anthropic:
                return json.dumps(anthropic_api.whole(*exchange))
            return json.dumps(provider.whole(openai_api.whole(*exchange)))
        if anthropic:
            events = anthropic_api.streamed(*exchange)
            return "".join(f"event: {event['type']}\n{_event(event)}" for event in events)
        chunks = provider.streamed(list(openai_api.streamed(*exchange)))
        ending = "data: [DONE]\n\n" if reply.finish else ""
        return "".join(map(_event, chunks)) + ending

    def _send(
        self, body: str, status: int = 200, headers: Mapping[str, str | None] | None = None
    ) -> None:
        kind = "text/event-stream" if body.startswith(_STREAM_OPENINGS) else "application/json"
        usual = {"content-type": kind, "content-length": str(len(body.encode()))}
        self.send_response(status)
        for name, value in (usual | {k.lower(): v for k, v in (headers or {}).items()}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())


def _event(data: Json | str) -> str:
    return f": {data}\n\n" if isinstance(data, str) else f"data: {json.dumps(data)}\n\n"
