"""Turns texts into vectors: on a small local model, or on the server in LESSONS_EMBEDDING_URL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
import math

from agent_lessons.kit.errors import LessonError
from agent_lessons.services.models.local_model import ensure_running
from agent_lessons.services.models.model_files import embedding_model
from agent_lessons.settings import Endpoint, Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.text import one_line
import httpx2
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_LONGEST = 4000  # characters that are embedded, which is far more than a passage has
_SURE_TO_FIT = 150  # in a script where one character is three tokens


@dataclass
class Embedder:
    settings: Settings
    _server: Endpoint | None = None

    @property
    def name(self) -> str:
        theirs = self.settings.embedder
        return theirs.model_id if theirs else embedding_model(self.settings).name

    def connect(self) -> Endpoint:
        """The local server leaves when it is idle, and this starts it again."""
        model = embedding_model(self.settings)
        self._server = self.settings.embedder or ensure_running(self.settings, model)
        return self._server

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """A row of length 1 for each text."""
        with self._failure_named():
            rows = np.array(self._rows([text[:_LONGEST] for text in texts]), np.float32)
        unit: Vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
        return unit

    def count_tokens(self, text: str) -> int:
        """The local model's own count. OpenAI's API has no way to ask, so there it is a guess."""
        if self.settings.embedder or len(text) > _LONGEST:
            return math.ceil(len(text.encode()) / 3)
        with self._failure_named():
            response = self._post("/tokenize", {"content": text})
            return len(response.raise_for_status().json()["tokens"])

    @contextmanager
    def _failure_named(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
            advice = "Check LESSONS_EMBEDDING_URL" if self.settings.embedder else "Try again"
            reason = one_line(str(error).partition("\n")[0], 200)
            raise LessonError(f"The embedding model failed ({reason}). {advice}.") from None

    def _post(self, route: str, body: dict[str, object]) -> httpx2.Response:
        server = self._server or self.connect()
        url = server.url if route == "/embeddings" else server.url.removesuffix("/v1")
        headers = {"Authorization": f"Bearer {server.key}"}
        return self._client.post(url + route, json=body, headers=headers)

    def _rows(self, texts: list[str]) -> list[list[float]]:
        response = self._post("/embeddings", {"model": self.connect().model_id, "input": texts})
        if response.status_code in (400, 500):  # as servers refuse a text with too many tokens
            if len(texts) > 1:
                return [self._rows([text])[0] for text in texts]
            if len(texts[0]) > _SURE_TO_FIT:
                return self._rows([texts[0][: len(texts[0]) // 2]])
        data = response.raise_for_status().json()["data"]
        by_index = {item["index"]: item["embedding"] for item in data}
        return [by_index[index] for index in range(len(texts))]

    @cached_property
    def _client(self) -> httpx2.Client:
        remote = bool(self.settings.embedder and not is_loopback(self.settings.embedder.url))
        return httpx2.Client(timeout=self.settings.timeout or 120, trust_env=remote)
