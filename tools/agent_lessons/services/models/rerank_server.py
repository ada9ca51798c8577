"""The reranking model's process: POST /v1/rerank on loopback, until it has long been idle."""

from http.server import BaseHTTPRequestHandler, HTTPServer
import json
import math
import os
from pathlib import Path
import secrets
import sys

from agent_lessons.services.models.cross_encoder import CrossEncoder
from agent_lessons.services.models.model_server import IDLE_SECONDS

MOST_BYTES = 2_000_000


class Server(HTTPServer):
    timeout = IDLE_SECONDS

    def __init__(self, model: CrossEncoder, port: int, key: str) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.model, self.key = model, key

    def handle_timeout(self) -> None:
        sys.exit("Idle for a long time, so leaving. The next lesson starts the model again.")


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10  # for a caller that connects and says nothing

    def do_GET(self) -> None:
        self._answer(200 if self.path == "/health" else 404, {})

    def do_POST(self) -> None:
        given, wanted = self.headers.get("Authorization", ""), f"Bearer {self.server.key}"
        try:
            size = int(self.headers.get("Content-Length", 0))
            body = json.loads(self.rfile.read(min(abs(size), MOST_BYTES)))
            if not secrets.compare_digest(given.encode(), wanted.encode()):
                return self._answer(401, {"error": "Wrong key."})
            scores = [self.server.model.score(body["query"], text) for text in body["documents"]]
        except (ValueError, LookupError, TypeError):
            return self._answer(400, {"error": "Send a query and documents, in at most 2 MB."})
        chances = (1 / (1 + math.exp(-score)) for score in scores)  # from 0 to 1, as providers do
        results = [{"index": n, "relevance_score": chance} for n, chance in enumerate(chances)]
        self._answer(200, {"results": results})

    def _answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    _mark, path, _name, port = sys.argv[1:]
    server = Server(CrossEncoder(Path(path)), int(port), os.environ["LESSONS_MODEL_KEY"])
    while True:
        server.handle_request()
