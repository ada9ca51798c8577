"""Turns texts into vectors: on a small local model, or on the server in LESSONS_EMBEDDING_URL."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from agent_lessons.errors import LessonError
from agent_lessons.services.models.local_model import ensure_running
from agent_lessons.services.models.model_files import embedding_model
from agent_lessons.settings import Endpoint, Settings
from agent_lessons.settings.addresses import is_loopback
from agent_lessons.text import one_line
import httpx2
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

_LONGEST = 1500  # characters that are embedded: about the 512 tokens that the model can read
_SURE_TO_FIT = 150  # in a script where one character is three tokens


@dataclass
class Embedder:
    settings: Settings

    @property
    def name(self) -> str:
        theirs = self.settings.embedder
        return theirs.model_id if theirs else embedding_model(self.settings).name

    def connect(self) -> Endpoint:
        return self.settings.embedder or ensure_running(
            self.settings, embedding_model(self.settings)
        )

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """A row of length 1 for each text."""
        server = self.connect()
        try:
            rows = np.array(self._rows(server, [text[:_LONGEST] for text in texts]), np.float32)
        except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
            advice = "Check LESSONS_EMBEDDING_URL" if self.settings.embedder else "Try again"
            reason = one_line(str(error).partition("\n")[0], 200)
            raise LessonError(f"The embedding model failed ({reason}). {advice}.") from None
        unit: Vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
        return unit

    def _rows(self, server: Endpoint, texts: list[str]) -> list[list[float]]:
        response = self._client.post(
            f"{server.url}/embeddings",
            json={"model": server.model_id, "input": texts},
            headers={"Authorization": f"Bearer {server.key}"},
        )
        if response.status_code in (400, 500):  # as servers refuse a text with too many tokens
            if len(texts) > 1:
                return [self._rows(server, [text])[0] for text in texts]
            if len(texts[0]) > _SURE_TO_FIT:
                return self._rows(server, [texts[0][: len(texts[0]) // 2]])
        data = response.raise_for_status().json()["data"]
        by_index = {item["index"]: item["embedding"] for item in data}
        return [by_index[index] for index in range(len(texts))]

    @cached_property
    def _client(self) -> httpx2.Client:
        remote = bool(self.settings.embedder and not is_loopback(self.settings.embedder.url))
        return httpx2.Client(timeout=self.settings.timeout or 120, trust_env=remote)
