"""Calls that would crash inside ATen. `make test-opinfo` searches for more."""

import math
import re

import pytest
import torch
from infini import _core, ops
from torch import ones, tensor

pytestmark = pytest.mark.skipif(bool(_core.aten_absence()), reason="needs the ATen backend")

IMAGE = ones(1, 2, 2)
PIXEL = ones(1, 1, 1)
BATCH = ones(1, 2, 2, 2)

# The operator, its arguments up to the outputs, and the start of the message.
CASES = [
    ("reflection_pad2d_backward", (IMAGE, IMAGE, []), "padding must have 4 elements, but is empty"),
    ("reflection_pad1d_backward", (IMAGE, ones(9, 2, 2), [0, 0]), "grad_output must have 3 axes"),
    ("replication_pad2d", (IMAGE, [2**63 - 1] * 4), "padding must fit in 32 bits"),
    ("adaptive_avg_pool3d_backward", (BATCH, ones(1, 0, 2, 2)), "input must have no empty spatial"),
    (
        "adaptive_max_pool2d_backward",
        (PIXEL, IMAGE, tensor([[[4]]])),
        "indices must be in [0, 4), but holds 4",
    ),
    (
        "fractional_max_pool2d_backward",
        (PIXEL, IMAGE, tensor([0]), [1, 1], [1, 1]),
        "indices must have shape [1, 1, 1], but has shape [1]",
    ),
    (
        "internal_log_softmax_backward_data",
        (IMAGE, PIXEL, 0, torch.float32),
        "grad_output must have shape [1, 1, 1], but has shape [1, 2, 2]",
    ),
    (
        "nll_loss2d_backward",
        (IMAGE, BATCH, IMAGE.long() * 2, None, tensor(1.0), 0, -100),
        "target must be in [0, 2), but holds 2",
    ),
    (
        "multi_margin_loss_backward",
        (ones(1), ones(3, 2), tensor([0, 0, 0]), None, 1, 1.0, 0),
        "grad_output must have 3 elements",
    ),
    (
        "slow_conv_transpose2d",
        (BATCH, ones(2, 1, 1, 1), None, [7, 7], [1, 1], [0, 0], [0, 0], [1, 1]),
        "weight must have two axes and then kernel_size, [7, 7]",
    ),
    (
        "internal_upsample_bicubic2d_aa",
        (BATCH, [1, 7], False, 0.5, 0.5),
        "scales_w must stretch 2 elements to 7",
    ),
    ("internal_fft_r2c", (IMAGE, [3], 0, True), "dim must be in [0, 3), but holds 3"),
    ("linalg_eigvals", (IMAGE * math.nan,), "input must be finite"),
    ("linalg_ldl_solve", (ones(2, 2), tensor([1, -1]).int(), ones(2, 1), False), "pivots must be"),
    ("linalg_ldl_solve", (ones(2, 2), tensor([1, 2]).int(), ones(3, 2, 1), False), "B must have"),
    ("internal_compute_linear_combination", (IMAGE, ones(2, 9)), "coefficients must be a matrix"),
    ("internal_convert_indices_from_coo_to_csr", (tensor([1, 0]), 2, False), "input must ascend"),
    (
        "internal_convert_indices_from_csr_to_coo",
        (tensor([0, 9]), tensor([0]), False, False),
        "crow_indices must be in [0, 2), but holds 9",
    ),
    ("internal_stack", ([], 0), "tensors must not be empty"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), CASES, ids=[case[0] for case in CASES])
def test_the_argument_is_named_and_nothing_is_written(name, arguments, message):
    out = torch.zeros(1, 2, 2)
    with pytest.raises(ValueError, match=re.escape(f"{name}: {message}")):
        getattr(ops, name)(*arguments, out)
    assert not out.any()


def test_batch_normalisation_needs_a_parameter_for_each_channel():
    outputs = torch.zeros(2, 3), torch.zeros(3), torch.zeros(3)
    with pytest.raises(ValueError, match=r"running_var must have 3 elements, .* has shape \[1\]"):
        ops.native_batch_norm(ones(2, 3), None, None, ones(3), ones(1), True, 0.1, 1e-5, *outputs)


def test_a_pooling_stride_may_be_empty():
    x, out = torch.rand(1, 2, 2), torch.zeros(1, 1, 1)
    ops.avg_pool2d(x, [2], [], [0], False, True, None, out)
    torch.testing.assert_close(out.squeeze(), x.mean())
