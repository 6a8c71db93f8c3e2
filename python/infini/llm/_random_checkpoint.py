"""Checkpoints with random weights, for measuring and checking a device without a download."""

import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _families
from ._files.settings import Settings
from ._specs.parts import Shape

Config = dict[str, Any]

LLAMA_1B: Config = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
    "tie_word_embeddings": True,
}

# Tensors repeat one random block. Its length is prime, so that no two rows are the same.
_BLOCK_ELEMENTS = 4_194_301


def _shapes(config: Config) -> list[tuple[str, Shape]]:
    model = _families.describe(Settings("config", config))
    shapes = model.tensor_shapes().items()
    return [pair for pair in shapes if not (model.tied_head and pair[0] == model.head.name)]


def weight_bytes(config: Config) -> int:
    return sum(2 * math.prod(shape) for _, shape in _shapes(config))


def _bfloat16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def _is_factor(config: Config, name: str) -> bool:
    # These families add 1 to all norms but one.
    adds_one = config["model_type"].startswith(("qwen3_5", "qwen4")) and "linear_attn" not in name
    return ("norm" in name and not adds_one) or name.endswith(("scale", "scalar"))


def write(config: Config, folder: Path, deviation: float = 0.02) -> None:
    """Streams bf16 weights to the disk. The config comes last, and so marks a whole checkpoint."""
    header, end = {}, 0
    for name, shape in _shapes(config):
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(0)
    noise = deviation * random.standard_normal(min(_BLOCK_ELEMENTS, end), np.float32)
    weights, factors = _bfloat16(noise), _bfloat16(1 + noise)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, shape in _shapes(config):
            block = factors if _is_factor(config, name) else weights
            left, start = math.prod(shape), int(random.integers(len(block)))
            while left:
                piece = block[start : start + left]
                file.write(piece.data)
                left, start = left - len(piece), 0
    (folder / "config.json").write_text(json.dumps(config))
