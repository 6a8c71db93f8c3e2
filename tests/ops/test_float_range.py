"""Norms and softmaxes agree with f64 where a plain f32 sum, square or difference would overflow."""

import numpy as np
import pytest
from support.conformance import at_sizes
from support.coverage import COMPOSED_SLOT
from support.dtypes import rounded
from support.expectations import Near, assert_meets

WIDE_FLOATS = ("float32", "bfloat16")
# Odd, even, and longer than a GPU keeps in registers.
WIDTHS = [(2,), (37,), (64,)]
DENSE_WIDTHS = [(256,), (16648,)]


def huge_rows(case, width):
    """Ordinary rows stand between them, since a GPU reduces several rows together."""
    unit = case.rng.uniform(-1, 1, (8, width))
    unit[0, :2] = 1, -1
    unit[1] = np.linspace(0.5, 1, width)
    sizes = [3e38, 3e38, 1, 1e30, 2e19, 1e18, 1, 1e17]
    return unit * np.array(sizes)[:, None]


def assert_near(results, name, expected, dtype):
    for slot, outputs in results.items():
        error = 1e-5 * abs(expected) + 1e-6 * abs(expected).max(-1, keepdims=True)
        assert np.isfinite(expected).all()
        assert_meets(f"{name} of slot {slot}", outputs[name], Near(expected, error), dtype)


def normalized(x, eps):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)


@at_sizes("layer_norm", WIDTHS, WIDE_FLOATS, dense=DENSE_WIDTHS)
def test_layer_norm_of_huge_values(case, width):
    input = case.tensor(huge_rows(case, width))
    weight, bias = case.tensor(np.linspace(1, 2, width)), case.tensor(np.full(width, 0.25))
    x = input.values()
    expected = normalized(x - x.mean(-1, keepdims=True), 1e-5) * weight.values() + 0.25
    results = case.results(input=input, weight=weight, bias=bias, out=case.output(x.shape))
    assert_near(results, "out", expected, case.dtype)


@at_sizes("layer_norm", WIDTHS, WIDE_FLOATS)
def test_layer_norm_of_a_huge_constant_is_the_bias(case, width):
    input = case.tensor(np.outer([3e38, -3e38, 1e25], np.ones(width)))
    bias = case.tensor(np.full(width, 0.25))
    results = case.results(input=input, weight=None, bias=bias, out=case.output(input.shape))
    assert_near(results, "out", np.full(input.shape, 0.25), case.dtype)


def rms_call(case, rows, eps):
    """The arguments, the name of the result, and its value. For `layer_norm`, of centred rows."""
    x, zeros = case.tensor(rows, written=case.operator == "fused_add_rms_norm"), 0 * rows
    weight = case.tensor(np.linspace(1, 2, rows.shape[-1]))
    expected = normalized(x.values(), eps) * weight.values()
    if x.written:
        rest = {"residual": case.tensor(zeros, written=True), "weight": weight, "epsilon": eps}
        return {"input": x, **rest}, "input", expected
    rest = {"weight": weight, "eps": eps, "out": case.output(rows.shape)}
    if case.operator == "layer_norm":
        rest = {"weight": weight, "bias": None, **rest}
    if case.operator == "add_rms_norm":
        rest = {"residual": case.tensor(zeros), **rest, "residual_out": case.output(rows.shape)}
    return {"input": x, **rest}, "out", expected


RMS_NORMS = ["rms_norm", "fused_add_rms_norm", "add_rms_norm"]


@at_sizes(RMS_NORMS, WIDTHS, WIDE_FLOATS, dense=DENSE_WIDTHS)
def test_rms_norm_of_huge_values(case, width):
    if case.device in ("ascend", "cambricon"):
        pytest.skip("their RMS norms sum squares in f32: see docs/operators.md")
    arguments, name, expected = rms_call(case, huge_rows(case, width), 1e-6)
    results = case.results(**arguments)
    # As docs/compositions.md says, it would need three more passes.
    results.pop(COMPOSED_SLOT, None)
    assert_near(results, name, expected, case.dtype)


@at_sizes([*RMS_NORMS, "layer_norm"], WIDTHS, WIDE_FLOATS)
def test_the_cpu_normalizes_tiny_values_without_eps(case, width):
    if case.device != "cpu":
        pytest.skip("elsewhere, squares below the range of f32 count as 0")
    rows = np.outer([1e-20, 1e-25, 1e-36], np.linspace(-1, 1, width))
    arguments, name, expected = rms_call(case, rows, 0.0)
    assert_near({0: case.run(arguments, 0)}, name, expected, case.dtype)


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@at_sizes("scaled_softmax", WIDTHS, WIDE_FLOATS, dense=DENSE_WIDTHS[:1])
def test_scaled_softmax_of_huge_values_at_any_scale(case, width):
    input = case.tensor(huge_rows(case, width))
    for size in (0.0, 1e-300, 1e-45, 1e-39, 1e-38, 1e-30, 1e-19, 2.0, 3e38):
        for scale in (size, -size):
            results = case.results(input=input, scale=scale, out=case.output(input.shape))
            assert_near(results, "out", softmax(input.values() * scale), case.dtype)


@at_sizes("scaled_softmax", WIDTHS)
def test_a_masked_score_has_no_weight_at_any_positive_scale(case, width):
    x = rounded(case.rng.standard_normal((3, width)), case.dtype)
    x[:, 0] = -np.inf
    for scale in (1e-300, 1e-50, 3e38):
        results = case.results(input=case.tensor(x), scale=scale, out=case.output(x.shape))
        assert_near(results, "out", softmax(x * scale), case.dtype)


@at_sizes(["softmax", "causal_softmax"], WIDTHS, WIDE_FLOATS)
def test_softmax_of_huge_values(case, width):
    input = case.tensor(huge_rows(case, width)[:, None])
    axis = {"dim": -1, "dtype": None} if case.operator == "softmax" else {}
    results = case.results(input=input, **axis, out=case.output(input.shape))
    assert_near(results, "out", softmax(input.values()), case.dtype)
