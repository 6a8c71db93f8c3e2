"""Attention with dropout, which only the ATen slot serves."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support.case import Case
from support.coverage import ATEN_SLOT, serving_slots

SDPA, VARLEN = "scaled_dot_product_attention", "flash_attn_varlen_func"
HEADS, QUERIES, KEYS = 4, 256, 64
DROPPING_SCRIPT = f"""
import infini.ops, numpy
x = numpy.ones((3, 4), "f")
infini.ops.{SDPA}(x, x, x, dropout_p=0.5, out=x.copy())
"""


def skip_without_aten(device):
    if ATEN_SLOT not in serving_slots(device, SDPA, "float32"):
        pytest.skip(f"there is no ATen slot on {device}")


@pytest.fixture(params=[SDPA, VARLEN])
def weights(request, device):
    """Gives masked attention's weights `[H, Lq, keys]`, as its output for one-hot values."""
    skip_without_aten(device)
    case = Case(request.param, device, "float32")
    q, k = (case.rng.standard_normal((HEADS, n, KEYS)) / 2 for n in (QUERIES, KEYS))
    v = np.broadcast_to(np.eye(KEYS), k.shape)

    def dot_product(p):
        tensors = {"query": case.tensor(q), "key": case.tensor(k), "value": case.tensor(v)}
        return case.run(tensors | {"dropout_p": p, "is_causal": True, "out": case.output(q.shape)})

    def varlen(p):
        call = {n: case.tensor(x.swapaxes(0, 1)) for n, x in {"q": q, "k": k, "v": v}.items()}
        for name, length in {"q": QUERIES, "k": KEYS}.items():
            call[f"cu_seqlens_{name}"] = case.tensor([0, length], "int32")
            call[f"max_seqlen_{name}"] = length
        call |= {"dropout_p": p, "causal": False, "window_size": (-1, 100), "softcap": 0.0}
        call |= {"deterministic": False, "return_attn_probs": False}
        return case.run(call | {"out": case.output(call["q"].shape)})

    if request.param == SDPA:
        return lambda p: dot_product(p)["out"]
    return lambda p: varlen(p)["out"].swapaxes(0, 1)


@pytest.fixture
def seed(weights):
    """PyTorch is installed wherever the ATen slot is."""
    import torch

    torch.manual_seed(0)
    return torch.manual_seed


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_a_share_of_the_weights_is_dropped_and_the_mean_kept(weights, seed, p):
    plain, dropped = weights(0.0), weights(p)
    seen, kept = plain > 0, dropped != 0
    assert not kept[~seen].any()
    np.testing.assert_allclose(dropped[kept], plain[kept] / (1 - p), rtol=1e-4)
    # Five standard deviations each.
    assert abs(kept[seen].mean() - (1 - p)) < 5 * np.sqrt(p * (1 - p) / seen.sum())
    assert abs(dropped.sum() - plain.sum()) < 5 * np.sqrt(np.sum(plain**2) * p / (1 - p))
    assert len({head.tobytes() for head in kept}) == HEADS


def test_pytorchs_seed_repeats_the_draw(weights, seed):
    first, second = weights(0.5), weights(0.5)
    assert not np.array_equal(first, second)
    seed(0)
    np.testing.assert_array_equal(weights(0.5), first)
    seed(1)
    assert not np.array_equal(weights(0.5), first)


def run_python(script):
    environment = os.environ | {"INFINI_OPS_TRACE_CALLS": "1"}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_a_call_that_names_no_slot_is_traced_in_the_aten_slot():
    skip_without_aten("cpu")
    process = run_python(DROPPING_SCRIPT)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stderr.partition(" ")[2])["implementation"] == ATEN_SLOT


def test_without_pytorch_the_error_says_how_to_get_the_aten_slot():
    process = run_python(f"import sys; sys.modules['torch'] = None{DROPPING_SCRIPT}")
    message = process.stderr.splitlines()[-1]
    assert message.startswith(f"NotImplementedError: {SDPA}: ")
    assert "slot 0 takes only a dropout_p of 0" in message
    assert "WITH_TORCH=ON" in message
