from dataclasses import replace

import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance, skip_unless_served
from support.dtypes import FLOATS
from support.expectations import EPSILON, Near, sum_error

# M, N, K: one row, a few, and enough to fill and overrun every level of blocking.
SIZES = [
    (1, 259, 1031),
    (1, 1101, 130),
    (2, 131, 577),
    (5, 1027, 67),
    (8, 97, 1100),
    (17, 130, 515),
    (33, 1100, 45),
    (131, 67, 1031),
    (301, 203, 129),
    (523, 1, 300),
    (200, 70, 0),
]


def product(left, right, shape, alpha=1.0, addend=0.0):
    value = np.broadcast_to(alpha * (left @ right) + addend, shape)
    magnitude = abs(alpha) * (abs(left) @ abs(right)) + abs(addend)
    return Near(value, sum_error(left.shape[-1] + 1, magnitude) + EPSILON * abs(value))


def gemm(a):
    def option(name, default):
        value = getattr(a, name, None)
        return default if value is None else value

    left = a.a.mT if option("trans_a", 0) else a.a
    right = a.b.mT if option("trans_b", 0) else a.b
    beta = option("beta", 1.0)
    addend = beta * option("c", 0.0) if beta else 0.0
    return {"y": product(left, right, a.y.shape, option("alpha", 1.0), addend)}


def check_gemm(case, batch, m, n, k):
    shape = (*batch, m, n)
    batch_a, batch_b = case.choice(((batch, batch), (batch, ()), ((), batch)))
    options = {}
    if case.choice((True, True, True, False)):
        options = {
            "c": case.maybe(case.input(case.broadcastable(shape))),
            "alpha": case.choice((None, 0.5, -3.0)),
            "beta": case.choice((None, -0.25, 0.0, 2.0)),
            "trans_a": case.choice((None, 1, 0, True)),
            "trans_b": case.choice((None, 1, False, 2)),
        }
        if options["c"] is not None and options["beta"] == 0:
            options["c"][...] = np.nan
    case.check(
        gemm,
        a=case.input(batch_a + ((k, m) if options.get("trans_a") else (m, k))),
        b=case.input(batch_b + ((n, k) if options.get("trans_b") else (k, n))),
        **options,
        y=case.output(shape),
    )


@conformance("gemm", effort=1.5)
def test_gemm(case):
    check_gemm(case, case.counts(case.choice((0, 1))), *case.lengths(3))


@at_sizes("gemm", [*SIZES, (3, 65, 70, 129), (40, 1, 33, 64)])
def test_gemm_large(case, *size):
    check_gemm(case, size[:-3], *size[-3:])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rows", [1, 70])
def test_gemm_accumulates_into_c_over_several_blocks_of_k(device, dtype, rows):
    skip_unless_served("gemm", device, dtype)
    case = Case("gemm", device, dtype)
    y = case.in_place((rows, 37))
    a, b = case.input((rows, 1100)), case.input((1100, 37))
    case.check(gemm, a=a, b=b, c=y.narrow(0, 0, rows, written=False), beta=0.5, y=y)


def linear(a):
    bias = 0.0 if a.bias is None else a.bias
    return {"out": product(a.input, a.weight.T, a.out.shape, addend=bias)}


def check_linear(case, rows, n, k, weight_dtype):
    case.check(
        linear,
        input=case.input((*rows, k)),
        weight=case.input((n, k), weight_dtype),
        bias=case.maybe(case.input((n,), case.choice((case.dtype, weight_dtype)))),
        out=case.output((*rows, n)),
    )


@conformance("linear", effort=1.5)
def test_linear(case):
    rows = case.lengths(1) if case.flag() else case.counts(case.choice((0, 1, 2, 3)))
    weight_dtype = case.choice(FLOATS) if case.dtype == "float32" else case.dtype
    check_linear(case, rows, *case.lengths(2), weight_dtype)


@at_sizes("linear", SIZES)
def test_linear_large(case, m, n, k):
    check_linear(case, (m,), n, k, case.dtype)


@at_sizes("linear", SIZES, ("float32",))
def test_linear_large_with_16_bit_weights(case, m, n, k):
    check_linear(case, (m,), n, k, case.choice(("bfloat16", "float16")))


@at_sizes("linear", [(m,) for m in range(1, 18)], ("float32",))
def test_linear_with_each_small_number_of_rows(case, m):
    check_linear(case, (m,), 37, 147, case.choice(FLOATS))


def matmul(a):
    return {"out": product(a.input, a.other, a.out.shape)}


def check_matmul(case, input_shape, other_shape):
    shape = np.matmul(np.zeros(input_shape, bool), np.zeros(other_shape, bool)).shape
    input, other = case.input(input_shape), case.input(other_shape)
    case.check(matmul, input=input, other=other, out=case.output(shape))


@conformance("matmul", effort=1.2)
def test_matmul(case):
    batch, (m, n, k) = case.counts(case.choice((0, 1, 2, 3))), case.lengths(3)
    left, right = (*case.broadcastable(batch), m % 18, k), (*case.broadcastable(batch), k, n)
    check_matmul(case, case.choice((left, left, (k,))), case.choice((right, right, (k,))))


@at_sizes("matmul", [(1, 131, 577), (67, 45, 300)])
def test_matmul_large(case, m, n, k):
    check_matmul(case, (2, 1, m, k), case.choice(((3, k, n), (k, n))))


def cutlass_scaled_mm(a):
    scaled = (a.a.astype(np.float64) @ a.b.astype(np.float64)) * a.scale_a * a.scale_b
    bias = 0.0 if a.bias is None else a.bias
    return {"out": Near(scaled + bias, EPSILON * (2 * abs(scaled) + abs(bias)))}


def check_scaled_mm(case, a, b):
    def scales(shape):
        shape = case.choice((shape, shape, (1,), (), (1, 1)))
        return case.tensor(case.rng.uniform(-0.02, 0.02, shape) / max(k, 1) ** 0.25, "float32")

    (m, k), n, dtype = a.shape, b.shape[1], case.choice(FLOATS)
    case.check(
        cutlass_scaled_mm,
        a=a,
        b=b,
        scale_a=scales((m, 1)),
        scale_b=scales((1, n)),
        bias=case.maybe(case.input((n,), dtype)),
        out_dtype=dtype,
        out=case.output((m, n), dtype),
    )


def transposed(tensor):
    return replace(tensor, shape=tensor.shape[::-1], strides=tensor.strides[::-1])


@conformance("cutlass_scaled_mm", ("int8",), effort=3)
def test_scaled_mm(case):
    m, n, k = case.lengths(3)
    b = transposed(case.input((n, k))) if case.flag() else case.input((k, n))
    check_scaled_mm(case, case.input((m, k)), b)


@at_sizes("cutlass_scaled_mm", SIZES, ("int8",))
def test_scaled_mm_large(case, m, n, k):
    check_scaled_mm(case, case.input((m, k)), transposed(case.input((n, k))))


@at_sizes("cutlass_scaled_mm", [(2, 67), (19, 67), (2, 140001), (9, 140001)], ("int8",))
def test_scaled_mm_is_exact_at_the_ends_of_int8(case, m, k):
    """Pairs of such products overflow 16 bits, and 131072 of them overflow 32."""
    a, b = (np.resize(np.int8([-128, 127]), (rows, 1)).repeat(k, axis=1) for rows in (m, 3))
    check_scaled_mm(case, case.tensor(a), transposed(case.tensor(b)))
