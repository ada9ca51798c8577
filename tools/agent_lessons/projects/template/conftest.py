"""What the tests stand on: a fake model server that keeps each request, and a fake keyboard."""

from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
import io
import json
from pathlib import Path
import runpy
import sys
from threading import Thread
from typing import Any
from unittest.mock import patch

import pytest

Json = dict[str, Any]
AGENT = str(Path(__file__).with_name("agent.py"))


class FakeModel(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        # Each is a text, or a tool's name and arguments. With none left, the server refuses.
        self.replies: list[str | tuple[str, Json]] = []
        self.requests: list[Json] = []

    def sent(self, number: int = -1) -> list[str]:
        """The text of each message in one request: by default, the last."""
        return [message.get("content") or "" for message in self.requests[number]["messages"]]

    def answer(self, path: str, request: Json) -> Json | None:
        if path.endswith("/embeddings"):  # every text means the same to this model
            return {
                "data": [{"index": n, "embedding": [1.0]} for n in range(len(request["input"]))]
            }
        if path.endswith("/rerank"):  # it keeps the search's order
            numbers = range(len(request["documents"]))
            return {"results": [{"index": n, "relevance_score": 1 / (n + 1)} for n in numbers]}
        if "messages" in request:
            self.requests.append(request)
        if "messages" not in request or not self.replies:
            return None
        reply = self.replies.pop(0)
        if path.endswith("/messages"):  # Anthropic's API
            return {"role": "assistant", "content": [{"type": "text", "text": reply}], "usage": {}}
        message: Json = {"role": "assistant", "content": reply}
        if isinstance(reply, tuple):
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{len(self.requests)}", "type": "function"}
            message |= {"content": None, "tool_calls": [call | {"function": function}]}
        part = "delta" if request.get("stream") else "message"
        return {"choices": [{"index": 0, part: message, "finish_reason": "stop"}]}


class Handler(BaseHTTPRequestHandler):
    server: FakeModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answer(self.path, request)
        kind, body = "application/json", json.dumps(answer or {"error": {"message": "No credit"}})
        if answer and request.get("stream"):
            kind, body = "text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n"
        self.send_response(200 if answer else 402)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def model(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[FakeModel]:
    """It also keeps the test away from your own key, database, files and Phoenix."""
    with FakeModel() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for api in ("OPENAI", "ANTHROPIC", "EMBEDDING", "RERANK"):
            monkeypatch.setenv(f"{api}_BASE_URL", url)
            monkeypatch.setenv(f"{api}_API_KEY", "none")
            monkeypatch.setenv(f"{api}_MODEL_ID", "fake")
        monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", url)
        monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
        monkeypatch.setenv("DATABASE_URL", "")
        monkeypatch.setenv("MY_API_KEY", "a-key-for-tests")
        monkeypatch.setenv("FILES_FOLDER", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


class Keyboard(io.StringIO):
    def isatty(self) -> bool:
        return True


def chat(*lines: str, flags: str = "") -> object:
    """Run agent.py, and type these lines, as a person would. Returns its exit status."""
    keyboard = Keyboard("".join(f"{line}\n" for line in lines))
    with patch.multiple(sys, stdin=keyboard, argv=[AGENT, *flags.split()]):
        try:
            runpy.run_path(AGENT, run_name="__main__")
        except SystemExit as leaving:
            return leaving.code
    return 0
