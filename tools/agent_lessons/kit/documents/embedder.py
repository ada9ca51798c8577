"""Turns texts into vectors, on any server that has OpenAI's embeddings route."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from openai import APIError, BadRequestError, InternalServerError, OpenAI

from ..errors import LessonError

Vectors = NDArray[np.float32]
Server = Callable[[], Mapping[str, str]]  # gives base_url, api_key and model, and may start it

SURE_TO_FIT = 150  # characters, in a script where each is three tokens


def embed(server: Server, texts: Sequence[str]) -> Vectors:
    """A row of length 1 for each text."""
    settings = server()
    client = _client(settings["base_url"], settings["api_key"])
    try:
        rows = np.array(_rows(client, settings["model"], list(texts)), np.float32)
    except (APIError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise LessonError(f"The embedding model failed ({reason}). Check its server.") from None
    unit: Vectors = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
    return unit


def _rows(client: OpenAI, model: str, texts: list[str]) -> list[list[float]]:
    try:
        reply = client.embeddings.create(model=model, input=texts, encoding_format="float")
    except (BadRequestError, InternalServerError):  # as servers refuse a text with too many tokens
        if len(texts) > 1:
            return [_rows(client, model, [text])[0] for text in texts]
        if len(texts[0]) > SURE_TO_FIT:
            return _rows(client, model, [texts[0][: len(texts[0]) // 2]])
        raise
    by_index = {item.index: item.embedding for item in reply.data}
    return [by_index[index] for index in range(len(texts))]


@cache
def _client(base_url: str, api_key: str) -> OpenAI:
    return OpenAI(base_url=base_url, api_key=api_key, timeout=120, max_retries=0)
