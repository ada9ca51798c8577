"""Converts a sentence-transformers model from safetensors to llama.cpp's GGUF."""

import json
from pathlib import Path

from agent_lessons.services.models.convert import tensors
import gguf
import numpy as np


def convert_bert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.BERT])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])

    ids = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    writer.add_tokenizer_model("bert")
    writer.add_token_list([_respelt(token) for token in sorted(ids, key=ids.get)])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for source_name, weights in tensors(folder, "F32"):
        if name := names.get_name(source_name, try_suffixes=(".weight", ".bias")):
            writer.add_tensor(name, np.array(weights))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _respelt(token: str) -> str:
    """BERT marks a piece that continues a word, and llama.cpp one that starts a word."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else f"\u2581{token}"
