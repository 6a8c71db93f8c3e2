"""Each way in which a generated operator's results reach the caller's memory."""

import ast
from pathlib import Path

import numpy as np
import pytest
import torch
from infini import _core, ops

pytestmark = pytest.mark.skipif(bool(_core.aten_absence()), reason="needs the ATen backend")

# 4 MiB of f32, from which the meta kernel is asked.
LARGE = (1024, 1024)


def test_an_elementwise_call_stays_checked_once_it_writes_directly():
    x, y = torch.rand(3, 1), torch.rand(4)
    for _ in range(2):
        ops.atan2(x, y, out := torch.zeros(3, 4))
        assert torch.equal(out, torch.atan2(x, y))
    for wrong, error in ((torch.zeros(4, 3), ValueError), (out.double().zero_(), TypeError)):
        with pytest.raises(error, match="atan2: out must have"):
            ops.atan2(x, y, wrong)
        assert not wrong.any()


def test_large_outputs_are_checked_and_written():
    x = torch.rand(LARGE)
    for out in (torch.zeros(LARGE), torch.zeros(LARGE).T):
        ops.cumsum(x, 1, None, out)
        assert torch.equal(out, x.cumsum(1))
    with pytest.raises(ValueError, match=r"out must have shape \[1024, 1024\]"):
        ops.cumsum(x, 1, None, wrong := torch.zeros(512, 2048))
    assert not wrong.any()


def test_a_large_call_does_without_a_meta_kernel():
    x = torch.rand(LARGE)
    ops.masked_select(x, x >= 0, out := torch.zeros(x.numel()))
    assert torch.equal(out, x.flatten())


def test_an_error_midway_writes_nothing():
    x, index = torch.zeros(4), torch.tensor([0, 1, 9])
    with pytest.raises(ValueError, match="out of bounds"):
        ops.scatter(x, index, 1.0, 0)
    assert not x.any()


def test_one_wrong_output_keeps_the_others_unwritten():
    values = torch.zeros(2)
    with pytest.raises(TypeError, match="indices must have dtype int64"):
        ops.topk(torch.ones(4), 2, 0, True, True, values, torch.zeros(2, dtype=torch.int32))
    assert not values.any()


def test_an_output_may_overlap_an_input_or_run_backwards():
    memory = np.arange(5, dtype=np.float32)
    ops.neg(memory[:4], memory[:0:-1])
    assert memory.tolist() == [0, -3, -2, -1, 0]


def test_scalars_keep_their_kind():
    flags = torch.tensor([True, False])
    ops.bitwise_xor(flags, True, out := torch.empty_like(flags))
    assert out.tolist() == [False, True]
    ops.sub(torch.tensor([2**62]), 2**62 - 1, 1, out := torch.tensor([0]))
    assert out.item() == 1


def test_an_added_output_leaves_the_input_alone():
    x = torch.tensor([1, 3])
    ops.true_divide(x, 2, out := torch.zeros(2))
    assert (x.tolist(), out.tolist()) == ([1, 3], [0.5, 1.5])


def test_running_statistics_are_updated_with_the_outputs():
    x, mean, variance = torch.rand(4, 3), torch.zeros(3), torch.ones(3)
    outputs = torch.empty(4, 3), torch.empty(3), torch.empty(3)
    with pytest.raises(ValueError, match="save_invstd must have shape"):
        ops.native_batch_norm(x, None, None, mean, variance, True, 1.0, 1e-5, *outputs[:2], x[:0])
    assert not mean.any()
    ops.native_batch_norm(x, None, None, mean, variance, True, 1.0, 1e-5, *outputs)
    torch.testing.assert_close(mean, x.mean(0))


def test_the_installed_stub_declares_every_generated_operator():
    stub = ast.parse(Path(_core.__file__).with_name("_aten_ops.pyi").read_bytes())
    names = {node.name for node in stub.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    assert {name for name in names if not name.startswith("_")} == set(_core.aten_names())
