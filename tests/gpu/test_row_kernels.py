"""Paths of the elementwise and row kernels that the conformance suite does not aim at."""

import numpy as np
import pytest
from support.case import Case
from support.plain_calls import plain_call
from support.tensors import Tensor, map_tensors

SPLIT = (2,) * 7


def with_many_axes(tensor):
    """Its first axis as seven that cannot be merged, which is more than a kernel's view holds."""
    if tensor.shape[0] != np.prod(SPLIT):
        return tensor
    shape = (*SPLIT, *tensor.shape[1:])
    strides = [2**axis for axis in range(len(shape))]
    split = Tensor.allocate(shape, strides, tensor.dtype, read=tensor.read, written=tensor.written)
    split.stored()[...] = tensor.stored().reshape(shape)
    return split


@pytest.mark.parametrize(
    "operator",
    ["add", "cast", "embedding", "fused_add_rms_norm", "add_rms_norm", "scaled_softmax"],
)
def test_many_axes_give_the_result_of_two(device, operator):
    case, arguments = plain_call(operator, device, size=(int(np.prod(SPLIT)), 8))
    actual = case.run(map_tensors(with_many_axes, arguments))
    for name, expected in case.run(arguments).items():
        np.testing.assert_allclose(actual[name].reshape(expected.shape), expected, rtol=1e-5)


@pytest.mark.parametrize("norm_type", [2.0, 3.0, 0.0, -1.0, np.inf, -np.inf])
@pytest.mark.parametrize("size", [1.0, 1e30])
def test_max_norm_rescales_a_row_once_where_its_powers_overflow_too(device, norm_type, size):
    case, arguments = plain_call("embedding", device)
    weight = case.rng.uniform(1, 2, (5, 8)) * size
    arguments |= {
        "input": case.tensor([4, 4, 0], "int64"),
        "weight": case.tensor(weight, written=True),
        "max_norm": 0.125,
        "norm_type": norm_type,
    }
    norms = np.linalg.norm(weight[[0, 4]], norm_type, axis=1, keepdims=True)
    weight[[0, 4]] *= 0.125 / norms
    actual = case.run(arguments)
    np.testing.assert_allclose(actual["weight"], weight, rtol=1e-5)
    np.testing.assert_allclose(actual["out"], weight[[4, 4, 0]], rtol=1e-5)


@pytest.mark.parametrize("operator", ["rms_norm", "layer_norm", "softmax"])
def test_more_rows_than_one_axis_of_a_grid_takes(device, operator):
    """That is so under the cap of the emulator's build."""
    case, arguments = plain_call(operator, device, size=(700, 8))
    expected = Case(operator, "cpu", "float32").run(arguments)["out"]
    np.testing.assert_allclose(case.run(arguments)["out"], expected, rtol=1e-4, atol=1e-5)
