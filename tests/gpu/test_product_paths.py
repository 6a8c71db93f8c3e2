"""The paths of products that need aligned rows, which the conformance suite seldom makes."""

import numpy as np
import pytest
from ops.test_products import check_linear, check_scaled_mm, gemm, transposed
from support.case import Case
from support.dtypes import FLOATS
from support.plain_calls import plain_call

DTYPE_PAIRS = [(dtype, dtype) for dtype in FLOATS] + [("float32", dtype) for dtype in FLOATS[1:]]


def blas_products(change):
    return sum(count for name, count in change.items() if "blasGemm" in name)


@pytest.mark.parametrize(("dtype", "weight_dtype"), DTYPE_PAIRS)
@pytest.mark.parametrize(
    "size", [(1, 37, 8), (1, 19, 1320), (2, 8, 2048), (3, 1, 264), (4, 33, 520)]
)
def test_linear_with_few_rows(device, dtype, weight_dtype, size):
    m, n, k = size
    check_linear(Case("linear", device, dtype, size), (m,), n, k, weight_dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gemm_with_few_rows_scales_and_accumulates_in_place(device, dtype):
    case = Case("gemm", device, dtype)
    y = case.in_place((3, 21))
    a, b, c = case.input((3, 40)), case.input((21, 40)), y.narrow(0, 0, 3, written=False)
    case.check(gemm, a=a, b=b, c=c, alpha=-3.0, beta=0.5, trans_b=1, y=y)


@pytest.mark.parametrize(("rows", "launches", "products"), [(1, 1, 0), (4, 1, 0), (5, 1, 1)])
def test_linear_copies_nothing_but_its_bias(device, standin, rows, launches, products):
    case, arguments = plain_call("linear", device, "bfloat16", (rows, 64))
    with standin.counting() as change:
        case.run(arguments)
    assert (change["kernel launches"], blas_products(change)) == (launches, products)


@pytest.mark.parametrize("transposes", list(np.ndindex(2, 2, 2)), ids=str)
def test_batches_of_transposed_views_are_one_call_of_blas(device, standin, transposes):
    case = Case("matmul", device, "bfloat16")

    def view(make, rows, columns, is_transposed):
        tensor = make((2, 3, columns, rows) if is_transposed else (2, 3, rows, columns))
        if is_transposed:
            tensor.shape = (2, 3, rows, columns)
            tensor.strides = (*tensor.strides[:2], 1, rows)
        return tensor

    views = map(view, (case.input, case.input, case.output), (5, 7, 5), (7, 6, 6), transposes)
    with standin.counting() as change:
        case.run(dict(zip(("input", "other", "out"), views, strict=True)))
    assert (change["kernel launches"], blas_products(change)) == (0, 1)


@pytest.mark.parametrize("size", [(1, 16, 16), (70, 48, 208), (5, 67, 80), (2, 16, 1 << 17)])
def test_scaled_mm_with_aligned_rows(device, size):
    case = Case("cutlass_scaled_mm", device, "int8", size)
    m, n, k = size
    a, b = case.input((m, k)), case.input((n, k))
    # At the longest K, their product is just past int32.
    a[0] = b[0] = -128
    check_scaled_mm(case, a, transposed(b))


def test_a_failure_of_blas_is_an_error_that_names_the_call(device, standin):
    case, arguments = plain_call("matmul", device)
    with standin.counting() as change:
        case.run(arguments)
    [name] = [name for name in +change if name.endswith("blasGemmEx")]
    with standin.failing(name, 13), pytest.raises(RuntimeError, match=r"GemmEx failed .* 13"):
        case.run(arguments)
    with standin.failing(name, 5 if device == "moore" else 3), pytest.raises(MemoryError):
        case.run(arguments)


def test_an_f16_weight_is_not_copied(device, standin):
    case, arguments = plain_call("linear", device, "float16", (5, 64))
    with standin.counting() as change:
        case.run(arguments | {"bias": None})
    # muBLAS gives its result in f32.
    assert (change["kernel launches"], blas_products(change)) == (device == "moore", 1)
