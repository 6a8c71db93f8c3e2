import numpy as np
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, rounded
from support.expectations import EPSILON, Near, sum_error

LARGE_ROWS = [(1, 70001), (37, 2049), (700, 65)]
# Squares of the second overflow f16; the third makes eps matter.
SCALES = (1, 300, 1e-3)


def normalized(x, weight, eps):
    width = x.shape[-1]
    mean_square = np.sum(x * x, axis=-1, keepdims=True) / width
    value = x / np.sqrt(mean_square + np.float32(eps)) * (1 if weight is None else weight)
    return Near(value, (sum_error(width, 0.5) + 3 * EPSILON) * abs(value))


def rms_norm(a):
    return {"out": normalized(a.input, a.weight, getattr(a, "eps", 1e-6))}


def check_rms_norm(case, shape):
    case.check(
        rms_norm,
        input=case.input(shape, scale=case.choice(SCALES)),
        weight=case.input(shape[-1:], case.choice((case.dtype, *FLOATS))),
        **({"eps": case.choice((1e-5, 0.5, 0.0))} if case.flag() else {}),
        out=case.output(shape),
    )


@conformance("rms_norm")
def test_rms_norm(case):
    check_rms_norm(case, case.shape(min_rank=1))


@at_sizes("rms_norm", LARGE_ROWS)
def test_rms_norm_large(case, *shape):
    check_rms_norm(case, shape)


def fused_add_rms_norm(a):
    total = rounded(a.input + a.residual, a.dtype)
    return {"residual": total, "input": normalized(total, a.weight, a.epsilon)}


def check_fused_add_rms_norm(case, shape):
    scale = case.choice(SCALES)
    case.check(
        fused_add_rms_norm,
        input=case.in_place(shape, scale=scale),
        residual=case.in_place(shape, scale=scale),
        weight=case.maybe(case.input(shape[-1:], case.choice((case.dtype, *FLOATS)))),
        epsilon=case.choice((1e-6, 0.5, 0.0)),
    )


@conformance("fused_add_rms_norm")
def test_fused_add_rms_norm(case):
    check_fused_add_rms_norm(case, case.shape(min_rank=1))


@at_sizes("fused_add_rms_norm", LARGE_ROWS)
def test_fused_add_rms_norm_large(case, *shape):
    check_fused_add_rms_norm(case, shape)


def silu_and_mul(a):
    gate, up = np.split(a.input, 2, axis=-1)
    value = gate / (1 + np.exp(-gate)) * up
    # Rounding its argument costs `exp` |gate| ulps, and below f32's normal range a sigmoid is 0.
    error = EPSILON * (4 + np.maximum(-gate, 0)) * abs(value) + 2.0**-125 * abs(gate * up)
    return {"out": Near(value, error)}


def check_silu_and_mul(case, shape):
    scale = 1 if case.non_finite else case.choice((1, 5, 60))
    both = case.input((*shape[:-1], 2 * shape[-1]), scale=scale)
    case.check(silu_and_mul, input=both, out=case.output(shape))


@conformance("silu_and_mul")
def test_silu_and_mul(case):
    check_silu_and_mul(case, case.shape(min_rank=1))


@at_sizes("silu_and_mul", LARGE_ROWS)
def test_silu_and_mul_large(case, *shape):
    check_silu_and_mul(case, shape)
