"""Fetching the local model, against a stand-in hub."""

from collections import namedtuple
import hashlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import json
import random
import shutil
import sys
import threading

from agent_lessons.kit.errors import LessonError
from agent_lessons.services.background import Running
from agent_lessons.services.models import convert, local_model, model_files
from agent_lessons.settings import DEFAULT_LOCAL_MODEL, load_settings
import gguf
from huggingface_hub import constants
import numpy as np
import pytest

READY = "/ggml-org/SmolLM3-3B-GGUF/resolve/main/SmolLM3-Q4_K_M.gguf"
SOURCE = "/HuggingFaceTB/SmolLM3-3B/resolve/main/"
WEIGHTS = random.Random(1).randbytes(300_000)


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        if token := self.headers.get("Authorization"):
            self.server.refused_tokens.append(token)
            self.send_response(401)
            self.end_headers()
            return b""
        if (body := self.server.files.get(self.path)) is None:
            self.send_response(403)
            self.end_headers()
            return b""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.server.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        return body[start:]

    def do_GET(self):
        body = self.server.spoil(self.do_HEAD())
        self.server.served.append(len(body))
        self.wfile.write(body)


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.served, server.ranges, server.spoil = {READY: WEIGHTS}, [], True, bytes
        server.refused_tokens = []
        template = (
            f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        )
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def choose(tmp_path, monkeypatch):
    def chosen(suffix=""):
        monkeypatch.setenv("LESSONS_LOCAL_MODEL", DEFAULT_LOCAL_MODEL + suffix)
        return model_files.chosen_model(load_settings())

    monkeypatch.setenv("LESSONS_CACHE", str(tmp_path))
    return chosen


@pytest.fixture
def model(choose):
    return choose()


def test_the_download_and_the_conversion_are_the_same_quantisation():
    for recipe in model_files.SUPPORTED.values():
        assert not recipe.ready or recipe.quantisation in recipe.ready.upper()


def test_the_8_bit_file_stands_in_for_a_default_that_cannot_be_had(hub, choose, monkeypatch):
    hub.files = {READY.replace("Q4_K_M", "Q8_0"): WEIGHTS}
    monkeypatch.setattr(convert, "k_quantiser", lambda: None)
    monkeypatch.setattr(local_model, "_start", lambda *_: Running(0, "", 1, "", "key"))
    monkeypatch.setattr(local_model, "_is_ready", lambda _: True)
    monkeypatch.setenv("LESSONS_HOME", str(choose().path.parent))
    assert local_model.ensure_running(load_settings()).model_id == "SmolLM3-3B-Q8_0"
    assert choose().path.read_bytes() == WEIGHTS


def test_a_refused_quantisation_that_cannot_be_made_here_names_one_that_can(
    hub, choose, monkeypatch
):
    monkeypatch.setattr(convert, "k_quantiser", lambda: None)
    hub.files = {}
    with pytest.raises(LessonError, match=":Q8_0"):
        model_files.ensure_file(choose(":Q4_K_M"))
    assert not hub.served


def test_a_stale_token_does_not_stop_a_public_download(hub, model, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    model_files.ensure_file(model)
    assert (model.path.read_bytes(), hub.refused_tokens) == (WEIGHTS, ["Bearer hf_stale"])


def test_the_ready_gguf_is_announced_and_fetched_once(hub, model, capsys):
    model_files.ensure_file(model)
    model_files.ensure_file(model)
    assert (model.path.read_bytes(), hub.served) == (WEIGHTS, [len(WEIGHTS)])
    err = capsys.readouterr().err
    assert all(words in err for words in (" GB into", "OPENAI_API_KEY", "Ollama", "Downloading"))


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_resumes_and_is_never_loaded_half_written(
    hub, model, ranges, monkeypatch
):
    monkeypatch.setattr("agent_lessons.services.models.hub._PAUSES", ())  # it gives up at once
    hub.spoil, hub.ranges = lambda body: body[:100_000], ranges
    with pytest.raises(LessonError, match="carries on"):
        model_files.ensure_file(model)
    assert not model.path.exists()
    hub.spoil = bytes
    model_files.ensure_file(model)
    assert model.path.read_bytes() == WEIGHTS
    assert hub.served == [100_000, 200_000 if ranges else 300_000]


def test_a_file_damaged_on_the_way_or_on_disk_is_fetched_again(hub, model):
    hub.spoil = lambda body: body[::-1]
    with pytest.raises(LessonError, match="arrived damaged"):
        model_files.ensure_file(model)
    hub.spoil = bytes
    model_files.ensure_file(model)
    model.path.write_bytes(WEIGHTS[:-1] + b"?")
    model_files.ensure_file(model)
    assert model.path.read_bytes() == WEIGHTS


def test_too_little_disk_is_named_before_anything_is_fetched(hub, model, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(LessonError, match="LESSONS_CACHE"):
        model_files.ensure_file(model)
    assert not hub.served


def test_no_network_on_the_first_run_is_named(course):
    result = course.run("09", "hi", OPENAI_BASE_URL="")
    assert "Cannot download the model" in result.err
    assert result.status == 1


def safetensors(name, floats):
    data = (floats.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
    entry = {"dtype": "BF16", "shape": floats.shape, "data_offsets": [0, len(data)]}
    header = json.dumps({name: entry}).encode()
    return len(header).to_bytes(8, "little") + header + data


def test_q4_k_m_gives_more_bits_to_the_tensors_that_llama_cpp_does():
    kinds = [convert._kind(f"blk.{n}.ffn_down.weight", "Q4_K_M", 36).name for n in range(36)]
    more = [0, 1, 2, 3, *range(6, 31, 3), 31, 32, 33, 34, 35]
    assert kinds == ["Q6_K" if layer in more else "Q4_K" for layer in range(36)]
    assert convert._kind("token_embd.weight", "Q4_K_M", 36).name == "Q6_K"


@pytest.mark.parametrize(
    ("suffix", "quantisation"), [(":Q8_0", "Q8_0"), (":Q4_0", "Q4_0"), (":Q4_K_M", "Q4_K")]
)
def test_with_no_ready_gguf_the_safetensors_are_converted_and_not_kept(
    hub, choose, suffix, quantisation
):
    if quantisation == "Q4_K" and sys.platform != "linux" and not convert.k_quantiser():
        pytest.skip("this build of llama.cpp does not export its quantiser")
    model = choose(suffix)
    sizes = ("hidden_size", "intermediate_size", "max_position_embeddings", "vocab_size")
    ones = ("num_hidden_layers", "num_key_value_heads", "bos_token_id", "eos_token_id")
    config = dict.fromkeys(sizes, 32) | dict.fromkeys(ones, 1)
    config |= {
        "model_type": "smollm3",
        "num_attention_heads": 2,
        "rope_theta": 1e4,
        "rms_norm_eps": 1e-6,
    }
    added = [{"id": 2, "content": "<tool_call>", "special": False}]
    tokenizer = {
        "model": {"vocab": {"a": 0, "b": 1}, "merges": [["a", "b"]]},
        "added_tokens": added,
    }
    rows = np.repeat(np.arange(8.0)[:, None], 256, axis=1)
    shards = {"q": "1.safetensors", "n": "2.safetensors"}
    files = {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors.index.json": json.dumps({"weight_map": shards}).encode(),
        "1.safetensors": safetensors("model.layers.0.self_attn.q_proj.weight", rows),
        "2.safetensors": safetensors("model.norm.weight", np.full(32, 1.5)),
    }
    hub.files = {SOURCE + name: body for name, body in files.items()}
    model_files.ensure_file(model)

    reader = gguf.GGUFReader(model.path)
    query, norm = reader.tensors
    assert (query.name, query.tensor_type.name) == ("blk.0.attn_q.weight", quantisation)
    values = gguf.dequantize(query.data, query.tensor_type)[:, 0]
    assert values.tolist() == pytest.approx([0, 2, 1, 3, 4, 6, 5, 7], abs=0.01)
    assert norm.data.tolist() == [1.5] * 32
    assert reader.fields["tokenizer.ggml.token_type"].contents()[2] == gguf.TokenType.USER_DEFINED
    assert {path.suffix for path in model.path.parent.rglob("*")} <= {".gguf", ".sha256", ".lock"}
