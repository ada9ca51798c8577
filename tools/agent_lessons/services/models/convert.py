"""Converts a SmolLM model from safetensors to llama.cpp's GGUF, one tensor at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
import ctypes
from functools import cache, partial
import json
from pathlib import Path
from typing import Any

from agent_lessons.services.models.model_server import thread_count
import gguf
from gguf import GGMLQuantizationType as Quantisation
import numpy as np
from numpy.typing import NDArray

# The model type in config.json -> llama.cpp's names for its layout and its pre-tokenizer.
_FAMILIES = {
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
}
_ROWS_AT_ONCE = 1024  # keeps the float32 copy of a large tensor small


def convert(
    folder: Path, target: Path, quantisation: str, advance: Callable[[int], object]
) -> None:
    """Write `target` from the files in `folder`. `advance` is told the source bytes done."""
    config = json.loads((folder / "config.json").read_bytes())
    architecture, pre_tokenizer = _FAMILIES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config, pre_tokenizer)

    plan = []
    for source_name, weights in tensors(folder, "BF16"):
        name = names.get_name(source_name, try_suffixes=(".weight",))
        assert name, f"llama.cpp has no place for {source_name}"
        kind = _kind(name, quantisation, config["num_hidden_layers"])
        shape = gguf.quant_shape_to_byte_shape(weights.shape, kind)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), int(np.prod(shape)), kind)
        plan.append((name, kind))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for (name, kind), (_, weights) in zip(plan, tensors(folder, "BF16"), strict=True):
            if name.endswith("attn_q.weight"):
                weights = _interleave(weights, config["num_attention_heads"])
            elif name.endswith("attn_k.weight"):
                weights = _interleave(weights, config["num_key_value_heads"])
            writer.write_tensor_data(_quantise(weights, kind))
            advance(weights.nbytes)
    finally:
        writer.close()


def tensors(folder: Path, kind: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each tensor of weights. BF16 stays raw: numpy, and so the safetensors reader, lack it."""
    stored_as = {"BF16": np.uint16, "F32": np.float32}[kind]
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if name.endswith("position_ids"):  # a count from 0, which older models stored
                continue
            assert entry["dtype"] == kind, f"{name} is not {kind}"
            start = 8 + length + entry["data_offsets"][0]
            yield name, np.memmap(path, stored_as, "r", start, tuple(entry["shape"]))


def _interleave(weights: NDArray[np.uint16], heads: int) -> NDArray[np.uint16]:
    """Rotary pairs are a head's two halves in transformers, and neighbours in llama.cpp."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _kind(name: str, quantisation: str, layers: int) -> Quantisation:
    """A quantisation is a mixture: the tensors that suffer most from rounding get more bits."""
    if name.endswith("norm.weight"):
        return Quantisation.F32
    if quantisation != "Q4_K_M":
        return Quantisation.Q8_0 if name == "token_embd.weight" else Quantisation[quantisation]
    if name.endswith(("attn_v.weight", "ffn_down.weight")):
        # As llama.cpp does it: the first and last eighth of the layers, and every third between.
        layer, first, last = int(name.split(".")[1]), layers // 8, 7 * layers // 8
        if not first <= layer < last or (layer - first) % 3 == 2:
            return Quantisation.Q6_K
    return Quantisation.Q4_K if name.startswith("blk.") else Quantisation.Q6_K


def _quantise(weights: NDArray[np.uint16], kind: Quantisation) -> NDArray[Any]:
    step = len(weights) if weights.ndim == 1 else _ROWS_AT_ONCE
    blocks = [np.asarray(weights[row : row + step]) for row in range(0, len(weights), step)]
    with ThreadPoolExecutor(thread_count()) as pool:
        return np.concatenate(list(pool.map(partial(_quantise_rows, kind), blocks)))


def _quantise_rows(kind: Quantisation, rows: NDArray[np.uint16]) -> NDArray[Any]:
    floats = (rows.astype(np.uint32) << 16).view(np.float32)  # a bfloat16 is a float32's upper half
    if kind not in (Quantisation.Q4_K, Quantisation.Q6_K):
        return gguf.quantize(floats, kind)
    packed = np.empty(gguf.quant_shape_to_byte_shape(floats.shape, kind), np.uint8)
    k_quantiser()(kind, floats.ctypes.data, packed.ctypes.data, 0, *floats.shape, None)
    return packed


@cache
def k_quantiser() -> Any:
    """llama.cpp's own, since the gguf package has none. None if this build does not export it."""
    from xllamacpp import xllamacpp

    function = getattr(ctypes.CDLL(xllamacpp.__file__), "ggml_quantize_chunk", None)
    if function:
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        function.argtypes = [ctypes.c_int, pointer, pointer, count, count, count, pointer]
    return function


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{index}]" for index in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for token, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        # A control token is left out of the reply, and <tool_call> has to be seen there.
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
