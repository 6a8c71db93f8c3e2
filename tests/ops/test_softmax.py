import numpy as np
from support.conformance import at_sizes, conformance
from support.coverage import castable
from support.dtypes import REALS, rounded
from support.expectations import EPSILON, Near, epsilon_of, sum_error


def normalized(x, axis, dtype, rounding=0):
    """`rounding` is what a score's own error adds, in ulps of its weight."""
    if not x.ndim:
        return x - x + 1
    below = x.max(axis, keepdims=True, initial=-np.inf) - x
    value = np.exp(-below) / np.exp(-below).sum(axis, keepdims=True)
    ulps = np.where(value > 0, 3 + below + rounding, 0)
    # A double has digits to spare, so it may be summed in order.
    summing = sum_error(x.shape[axis], 1) / EPSILON
    ulps += (ulps * value).sum(axis, keepdims=True) + summing
    floor = 2.0**-1020 if dtype == "float64" else 2.0**-124
    return Near(value, epsilon_of(dtype) * ulps * value + floor * np.isfinite(below))


def softmax(a):
    dtype = a.dtypes["out"]
    return {"out": normalized(rounded(a.input, dtype), a.dim, dtype)}


def check_softmax(case, shape, dim, dtype=None):
    input = case.input(shape, scale=case.choice((1, 8, 300)))
    case.check(softmax, input=input, dim=dim, dtype=dtype, out=case.output(shape, dtype))


@conformance("softmax", REALS)
def test_softmax(case):
    shape = case.shape()
    rank = max(len(shape), 1)
    # A double reaches 16 bits in one rounding, which the cast's own tests cover.
    targets = ("float32", "float64") if case.dtype == "float64" else castable(case.device, REALS)
    check_softmax(case, shape, case.choice(range(-rank, rank)), case.maybe(case.choice(targets)))


@at_sizes("softmax", [(70001,), (37, 2049), (700, 65), (3, 131, 70), (33, 5, 9, 35)], REALS)
def test_softmax_large_along_every_axis(case, *shape):
    for dim in range(len(shape)):
        check_softmax(case, shape, dim)


@at_sizes("softmax", [(5, 37)], REALS)
def test_softmax_of_integers_with_a_dtype(case, *shape):
    for source in ("int64", "uint8", "bool"):
        input = case.tensor(case.rng.integers(9, size=shape), source)
        case.check(softmax, input=input, dim=1, dtype=case.dtype, out=case.output(shape))


@at_sizes("softmax", [(5, 37)], REALS, dense=[(5, 38), (6, 256)])
def test_softmax_keeps_non_finite_values_to_their_rows(case, *shape):
    values = case.rng.standard_normal(shape)
    values[0, ::2], values[1], values[2, -1], values[3, 0] = -np.inf, -np.inf, np.nan, np.inf
    for dim, x in ((1, values), (0, values.T)):
        case.check(softmax, input=case.tensor(x), dim=dim, dtype=None, out=case.output(x.shape))


def scaled_softmax(a):
    scores = a.input * np.float32(a.scale)
    return {"out": normalized(scores, -1, a.dtype, rounding=abs(scores))}


def check_scaled_softmax(case, shape):
    input, scale = case.input(shape, scale=3), case.choice((1.0, 0.125, -2.5, 0.0, 40.0))
    case.check(scaled_softmax, input=input, scale=scale, out=case.output(shape))


@conformance("scaled_softmax")
def test_scaled_softmax(case):
    check_scaled_softmax(case, case.shape(min_rank=1))


@at_sizes("scaled_softmax", [(3, 32003), (700, 65)], dense=[(2, 16648)])
def test_scaled_softmax_large(case, *shape):
    check_scaled_softmax(case, shape)


def causal_softmax(a):
    queries, keys = a.input.shape[-2:]
    kept = np.tri(queries, keys, keys - queries, bool)
    result = normalized(np.where(kept, a.input, -np.inf), -1, a.dtype)
    return {"out": Near(np.where(kept, result.value, 0), np.where(kept, result.error, 0))}


def check_causal_softmax(case, *shape):
    case.check(causal_softmax, input=case.input(shape, scale=4), out=case.output(shape))


@conformance("causal_softmax")
def test_causal_softmax(case):
    check_causal_softmax(case, *case.counts(case.choice((0, 1, 2))), *case.lengths(2))


@at_sizes("causal_softmax", [(3, 131, 200), (301, 257)], dense=[(333, 328)])
def test_causal_softmax_large(case, *shape):
    check_causal_softmax(case, *shape)
