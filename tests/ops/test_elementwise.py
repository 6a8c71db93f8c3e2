import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance, skip_unless_served
from support.dtypes import ALL, FLOATS, NUMBERS, is_float, rounded
from support.expectations import Near, epsilon_of


def add(a):
    alpha = getattr(a, "alpha", 1)
    if not is_float(a.dtype):
        total = a.input + np.array(alpha).astype(a.other.dtype) * a.other
        return {"out": np.broadcast_to(total, a.out.shape)}
    total = np.broadcast_to(a.input + alpha * a.other, a.out.shape)
    if alpha == 1:
        return {"out": total}
    return {"out": Near(total, epsilon_of(a.dtype) * (abs(total) + abs(alpha * a.other)))}


def alphas(dtype):
    if is_float(dtype):
        return (1, 2, -0.5, 0.1, 0)
    if dtype == "bool":
        return (1, 0)
    # The last does not survive a trip through a double.
    return (1, 2, -3, 0, 3.0, 2**53 + 1 if dtype.endswith("64") else 100)


def check_add(case, shape, input_shape, other_shape):
    case.check(
        add,
        input=case.input(input_shape),
        other=case.input(other_shape),
        **({"alpha": case.choice(alphas(case.dtype))} if case.flag() else {}),
        out=case.output(shape),
    )


@conformance("add", ALL, effort=0.5)
def test_add(case):
    shape = case.shape()
    check_add(case, shape, case.broadcastable(shape), case.broadcastable(shape))


@at_sizes("add", [(70001,), (301, 257), (2,) * 10], (*FLOATS, "int8"), dense=[(16387,)])
def test_add_large(case, *shape):
    check_add(case, shape, shape, case.broadcastable(shape))


@pytest.mark.parametrize("dtype", FLOATS)
def test_add_overflows_and_underflows_as_ieee_does(device, dtype):
    skip_unless_served("add", device, dtype)
    case = Case("add", device, dtype)
    edges = rounded([0, 1e-40, 6e-8, 1, 256, 2048, 65504, 3e38, np.inf, np.nan], dtype)
    edges = np.concatenate([edges, -edges])
    column, row = case.tensor(edges[:, None]), case.tensor(edges)
    case.check(add, input=column, other=row, out=case.output((len(edges), len(edges))))


def mul(a):
    return {"out": np.broadcast_to(a.input * a.other, a.out.shape)}


def check_mul(case, shape, input_shape):
    scale = case.choice((1, 300, 1e-4))
    case.check(
        mul,
        input=case.input(input_shape, scale=scale),
        other=case.input(case.broadcastable(shape), scale=scale),
        out=case.output(shape),
    )


@conformance("mul", ALL, effort=0.3)
def test_mul(case):
    shape = case.shape()
    check_mul(case, shape, case.broadcastable(shape))


@at_sizes("mul", [(70001,), (301, 257)], ("float32", "bfloat16", "int16"))
def test_mul_large(case, *shape):
    check_mul(case, shape, shape)


SIGN_OPERATORS = {
    "abs": lambda a: {"out": abs(a.input)},
    "relu": lambda a: {"out": np.where(a.input < 0, 0, a.input)},
}


def check_sign_operator(case, input):
    case.check(SIGN_OPERATORS[case.operator], input=input, out=case.output(input.shape))


@conformance(SIGN_OPERATORS, NUMBERS, effort=0.2)
def test_abs_and_relu(case):
    check_sign_operator(case, case.input(case.shape()))


@at_sizes(SIGN_OPERATORS, [(301, 257)], ("float32", "float16", "int8"))
def test_abs_and_relu_large(case, *shape):
    check_sign_operator(case, case.input(shape))


@at_sizes(SIGN_OPERATORS, [(37,)], NUMBERS)
def test_abs_and_relu_at_the_ends_of_each_dtype(case, length):
    if is_float(case.dtype):
        edges = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1e-40, -1e-40, -6e-8])
    else:
        edges = np.array([np.iinfo(case.dtype).min, np.iinfo(case.dtype).max, 0], case.dtype)
    check_sign_operator(case, case.tensor(np.resize(edges, length)))
