"""The operators that build a tensor from parts: cat, fill, tril and triu."""

from dataclasses import replace

import numpy as np
from support.conformance import at_sizes, conformance
from support.dtypes import ALL, FLOATS, INTEGERS, is_float

WIDTHS = ("uint8", "bfloat16", "float32", "int64")


def cat(a):
    members = [x for x in a.tensors if x.shape != (0,)] or a.tensors
    return {"out": np.concatenate(members, a.dim)}


def check_cat(case, shape, dim, lengths):
    def along(length):
        return tuple(length if axis == dim % len(shape) else n for axis, n in enumerate(shape))

    tensors = [case.input(along(length)) for length in lengths]
    # As in PyTorch, an empty vector joins anything.
    tensors += [case.input((0,))] * case.choice((0, 0, 1))
    case.check(cat, tensors=tensors, dim=dim, out=case.output(along(sum(lengths))))


@conformance("cat", ALL, effort=0.3)
def test_cat(case):
    shape = case.shape(min_rank=1)
    dim = case.choice(range(-len(shape), len(shape)))
    check_cat(case, shape, dim, case.counts(case.choice((1, 2, 4))))


@at_sizes("cat", [(301, 257, 0), (301, 257, 1)], WIDTHS)
def test_cat_large(case, rows, columns, dim):
    check_cat(case, (rows, columns), dim, (270, 0, 33))


@at_sizes("cat", [(5, 9, 0), (5, 9, 1)], ("float16",))
def test_cat_of_a_hundred_tensors(case, rows, columns, dim):
    check_cat(case, (rows, columns), dim, case.counts(100))


def fill(a):
    return {"out": np.broadcast_to(a.value, a.out.shape)}


def fill_values(dtype):
    if dtype in INTEGERS:
        return (0, 7, 7.9, -0.9, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (0, -3, 0.1, -0.0, 70000, 2**63, 1e-40, 1e300, -np.inf, np.nan)


def check_fill(case, shape, value):
    out = case.output(shape)
    input = replace(out, written=False) if case.flag() else case.input(shape)
    case.check(fill, input=input, value=value, out=out)


@at_sizes("fill", [(3, 37)], ALL)
def test_fill_with_each_kind_of_number(case, *shape):
    for value in fill_values(case.dtype):
        check_fill(case, shape, value)


@conformance("fill", ALL, effort=0.2)
def test_fill_from_a_tensor(case):
    dtype = case.choice((case.dtype, *FLOATS, "int64", "uint8", "bool"))
    value = case.choice((0, 1, 100.5 if is_float(dtype) else 100))
    check_fill(case, case.shape(), case.tensor(value, dtype, host=case.flag()))


@at_sizes("fill", [(301, 257)], WIDTHS)
def test_fill_large(case, *shape):
    check_fill(case, shape, 3)


def check_triangle(case, shape):
    def triangle(a):
        ahead = np.arange(shape[-1]) - np.arange(shape[-2])[:, None]
        kept = ahead <= a.diagonal if case.operator == "tril" else ahead >= a.diagonal
        return {"out": np.where(kept, a.input, 0)}

    edges = (shape[-1] - 1, shape[-1], 1 - shape[-2], -shape[-2], 2**63 - 1, -(2**63))
    diagonal = case.choice(case.choice(((0, 1, -1, 3, -2), edges)))
    case.check(triangle, input=case.input(shape), diagonal=diagonal, out=case.output(shape))


@conformance(("tril", "triu"), ALL, effort=0.25)
def test_triangle(case):
    check_triangle(case, case.shape(min_rank=2))


@at_sizes(("tril", "triu"), [(3, 131, 257)], WIDTHS)
def test_triangle_large(case, *shape):
    check_triangle(case, shape)
