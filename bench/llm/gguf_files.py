"""Writes a Hugging Face folder's model in llama.cpp's format. It runs beside llama.cpp."""

from __future__ import annotations

import ctypes
import json
import re
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import safetensors

_QUANTIZED = {"8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}


def _write_wide(folder: Path, path: Path, precision: str) -> None:
    """With no vocabulary, since every side is given the same ids."""
    config = json.loads((folder / "config.json").read_text())
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        assert stored["dtype"] == "BF16"
        bits = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        if rotated := re.search(r"([qk])_proj", name):
            # llama.cpp turns neighbouring features together, and not those half a head apart.
            halves = bits.reshape(heads[rotated[1]], 2, -1, bits.shape[1])
            bits = halves.swapaxes(1, 2).reshape(bits.shape)
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if precision == "bfloat16" and bits.ndim == 2:
            writer.add_tensor(renamed, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(renamed, (bits.astype(np.uint32) << 16).view(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def file_for(folder: Path, precision: str) -> bytes:
    """Its path, in the current folder. 8 and 4 bits are llama.cpp's own Q8_0 and Q4_0."""
    path = Path(f"{precision}.gguf")
    if not path.exists() and precision in _QUANTIZED:
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = _QUANTIZED[precision]
        source = file_for(folder, "bfloat16")
        if llama_cpp.llama_model_quantize(source, bytes(path), ctypes.byref(settings)) != 0:
            raise RuntimeError(f"llama.cpp could not write {path}")
    elif not path.exists():
        _write_wide(folder, path, precision)
    return bytes(path)
