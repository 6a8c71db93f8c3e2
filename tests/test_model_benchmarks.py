"""The benchmarks' random checkpoints, shrunken, are whole models of their families."""

import numpy as np
import pytest
from infini.llm import Model
from safetensors import safe_open

from benchmarks.llm import random_checkpoint

SMALL = {
    "num_hidden_layers": 2,
    "num_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "ffn_hidden_size": 96,
    "vocab_size": 100,
    "padded_vocab_size": 100,
}


@pytest.mark.parametrize("shape", ["LLAMA_1B", "LLAMA_3B", "CHATGLM3_6B", "GLM4_9B"])
def test_a_random_checkpoint_loads_and_runs(shape, tmp_path):
    full = getattr(random_checkpoint, shape)
    config = {key: SMALL.get(key, value) for key, value in full.items()}
    random_checkpoint.write(config, tmp_path)

    logits = Model.load(tmp_path).logits([1, 2, 3])

    assert np.isfinite(logits).all()
    assert len(np.unique(logits[-1])) == 100
    with safe_open(tmp_path / "model.safetensors", "numpy") as file:
        elements = sum(np.prod(file.get_slice(name).get_shape()) for name in file.offset_keys())
    assert random_checkpoint.weight_bytes(config) == 2 * elements
