"""Runs a BERT cross-encoder in numpy: a query and a passage go in, and one score comes out.

llama.cpp can load such a model, but it cannot tell it which tokens are the passage's. Other
runtimes need PyTorch, or have no wheel for Intel Macs.
"""

import json
from pathlib import Path

from agent_lessons.services.models.convert import tensors
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Rows = NDArray[np.float32]  # one for each token


def pack(folder: Path, target: Path) -> None:
    """The hub's three files as one, which is then checked like any model's."""
    arrays = dict(tensors(folder, "F32"))
    for name in ("config.json", "tokenizer.json"):
        arrays[name] = np.fromfile(folder / name, np.uint8)
    with target.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


class CrossEncoder:
    def __init__(self, packed: Path) -> None:
        with np.load(packed) as arrays:
            self._weights = dict(arrays)
        self._config = json.loads(self._weights.pop("config.json").tobytes())
        self._tokenizer = Tokenizer.from_buffer(self._weights.pop("tokenizer.json").tobytes())
        self._tokenizer.enable_truncation(self._config["max_position_embeddings"])

    def score(self, query: str, passage: str) -> float:
        pair = self._tokenizer.encode(query, passage)
        rows = (
            self._weights["bert.embeddings.word_embeddings.weight"][pair.ids]
            + self._weights["bert.embeddings.token_type_embeddings.weight"][pair.type_ids]
            + self._weights["bert.embeddings.position_embeddings.weight"][: len(pair.ids)]
        )
        rows = self._normed("bert.embeddings", rows)
        for number in range(self._config["num_hidden_layers"]):
            rows = self._layer(f"bert.encoder.layer.{number}", rows)
        pooled = np.tanh(self._linear("bert.pooler.dense", rows[0]))
        return float(self._linear("classifier", pooled)[0])

    def _layer(self, name: str, rows: Rows) -> Rows:
        attended = self._attention(f"{name}.attention.self", rows)
        rows = rows + self._linear(f"{name}.attention.output.dense", attended)
        rows = self._normed(f"{name}.attention.output", rows)
        wide = _gelu(self._linear(f"{name}.intermediate.dense", rows))
        return self._normed(f"{name}.output", rows + self._linear(f"{name}.output.dense", wide))

    def _attention(self, name: str, rows: Rows) -> Rows:
        by_head = (len(rows), self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", rows).reshape(by_head).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = (query / query.shape[-1] ** 0.5) @ key.swapaxes(1, 2)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed: Rows = (shares @ value) / shares.sum(-1, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(rows.shape)

    def _linear(self, name: str, rows: Rows) -> Rows:
        result: Rows = rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _normed(self, name: str, rows: Rows) -> Rows:
        spread = np.sqrt(rows.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        scaled = (rows - rows.mean(-1, keepdims=True)) / spread
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        result: Rows = scaled * weight + bias
        return result


def _gelu(x: Rows) -> Rows:
    """The usual approximation, since numpy has no erf."""
    result: Rows = 0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x)))
    return result
