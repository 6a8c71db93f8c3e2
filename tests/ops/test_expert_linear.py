from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from infini import ops
from support.conformance import at_sizes, conformance
from support.coverage import COMPOSED_SLOT
from support.dtypes import FLOATS, rounded
from support.expectations import EPSILON, ROUNDINGS, Near, sum_error
from support.packed import FORMATS, in_each_layout, input_rounding, packed_array, unpack
from support.threads import thread_count


def product_rounding(a, products):
    """Ascend's grouped product gives no f32 from 16-bit operands."""
    if a.device != "ascend" or not a.dtype == a.format == a.dtypes["out"]:
        return 0
    share, least = ROUNDINGS.get(a.dtype, (0, 0))
    return np.maximum(abs(products) * share * (1 + share), least)


def expert_linear(a, matrices, slot):
    ids, (_, width, depth) = a.expert_ids, matrices.shape
    rows = np.broadcast_to(a.input if a.input.ndim == 3 else a.input[:, None], (*ids.shape, depth))
    value, error = np.zeros((2, *ids.shape, width))
    for expert, weight in enumerate(matrices):
        x = rows[ids == expert]
        bias = 0 if getattr(a, "bias", None) is None else a.bias[expert]
        value[ids == expert] = x @ weight.T + bias
        moved = input_rounding(SimpleNamespace(**vars(a) | {"input": x}), slot)
        error[ids == expert] = sum_error(depth + 1, abs(x) @ abs(weight).T + abs(bias))
        error[ids == expert] += moved @ abs(weight).T + product_rounding(a, x @ weight.T)
    error += EPSILON * abs(value)
    if getattr(a, "weights", None) is None:
        return {"out": Near(value, error)}
    weights = np.where(ids < 0, 0, a.weights)[..., None]
    terms = weights * value
    error = (abs(weights) * error).sum(1) + sum_error(ids.shape[1], abs(terms).sum(1))
    return {"out": Near(terms.sum(1), error)}


def random_experts(case, experts, rows, columns, format):
    """Packed, and the values that they hold."""
    shape = rows, columns
    weights = [case.input(shape, "float32", finite=format not in FLOATS) for _ in range(experts)]
    if format in FLOATS:
        held = [rounded(weight.values(), format) for weight in weights]
    else:
        held = [unpack(case, case.packed(weight, format), format, shape) for weight in weights]
    return case.packed_experts(weights, format), np.stack(held)


def check_expert_linear(case, tokens, choices, experts, n, k, format):
    def dtype():
        return case.choice((case.dtype, case.dtype, *FLOATS))

    for _ in in_each_layout(case):
        packed, matrices = random_experts(case, experts, n, k, format)
        ids = case.rng.integers(case.choice((0, -1, -3)), experts, (tokens, choices))
        ids = case.tensor(ids, "int32")
        if case.choice((False, False, True)):
            ids = replace(ids, strides=(0, ids.strides[1]))
        options = {
            "bias": case.maybe(case.input((experts, n), dtype())),
            "weights": case.maybe(case.input((tokens, choices), "float32")),
            "may_round": case.flag(),
        }
        options = case.choice((options, options, options, {}))
        shape = (tokens, n) if options.get("weights") else (tokens, choices, n)
        case.check(
            lambda a, matrices=matrices: expert_linear(a, matrices, case.slot),
            input=case.input(
                case.choice(((tokens, k), (tokens, choices, k))), finite=format not in FLOATS
            ),
            packed=packed,
            format=format,
            expert_ids=ids,
            **options,
            out=case.output(shape, dtype()),
        )


@conformance("expert_linear", effort=0.5)
def test_expert_linear(case):
    experts, format = case.choice((1, 2, 3, 5)), case.choice(FORMATS)
    check_expert_linear(case, *case.counts(2), experts, *case.lengths(2), format)


@at_sizes("expert_linear", [(1, 4, 6, 131, 259), (70, 3, 5, 67, 97)], ("float32", "bfloat16"))
def test_expert_linear_large(case, *sizes):
    # Packing that many integers would take a stand-in seconds.
    for format in ("bfloat16", "int6") if case.device == "cpu" else ("bfloat16",):
        check_expert_linear(case, *sizes, format)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def packed_experts(weights, format, slot=None):
    return np.stack([packed_array(weight, format, slot) for weight in weights])


def by_packed_linear(x, packed, format, ids, bias, may_round):
    out = np.zeros((*ids.shape, bias.shape[1]), np.float32)
    for expert in range(len(packed)):
        rows = x[ids == expert]
        products = np.empty((len(rows), bias.shape[1]), np.float32)
        ops.packed_linear(rows, packed[expert], format, bias[expert], may_round, products)
        out[ids == expert] = products
    return out


def summed_in_order(weights, products):
    total = np.zeros_like(products[:, 0])
    for j in range(weights.shape[1]):
        total += weights[:, j, None] * products[:, j]
    return total


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("format", "may_round"), [*((x, False) for x in FORMATS), ("bfloat16", True)]
)
def test_a_row_has_the_bits_of_packed_linear_in_any_call(format, may_round, threads):
    tokens, choices, experts, n, k = 150, 3, 9, 211, 1100
    packed, bias = packed_experts(normal(experts, n, k), format), normal(experts, n)
    x, weights = normal(tokens, choices, k), normal(tokens, choices)
    # From a few rows to half of all, so that every kind of tile has its turn.
    ids = np.minimum(np.random.default_rng(0).geometric(0.45, (tokens, choices)), experts) - 1
    ids = np.where(normal(choices, tokens).T > 1.5, -1, ids).astype(np.int32)
    for input in (x, x[:, 0]):
        rows = np.broadcast_to(input.reshape(tokens, -1, k), x.shape)
        expected = by_packed_linear(rows, packed, format, ids, bias, may_round)
        for part in (slice(None), slice(7, 8), slice(3, 6), slice(100, 131)):
            each = np.empty_like(expected[part])
            total = np.empty_like(each[:, 0])
            call = input[part], packed, format, ids[part], bias
            with thread_count(threads):
                ops.expert_linear(*call, None, may_round, each)
                ops.expert_linear(*call, weights[part], may_round, total)
            np.testing.assert_array_equal(each, expected[part])
            np.testing.assert_array_equal(total, summed_in_order(weights, expected)[part])


@pytest.mark.parametrize("format", ["bfloat16", "int4"])
@pytest.mark.parametrize(
    ("tokens", "n", "k"), [(1100, 4200, 8), (500, 40, 4100)], ids=["many columns", "many rows"]
)
def test_work_that_is_cut_up_keeps_its_bits(format, tokens, n, k):
    packed, bias = packed_experts(normal(2, n, k), format), normal(2, n)
    x, weights = normal(tokens, 2, k), normal(tokens, 2)
    ids = (normal(2, tokens).T > 0.5).astype(np.int32)
    out = np.empty((tokens, n), np.float32)
    ops.expert_linear(x, packed, format, ids, bias, weights, False, out)
    products = by_packed_linear(x, packed, format, ids, bias, False)
    np.testing.assert_array_equal(out, summed_in_order(weights, products))


@pytest.mark.parametrize("slot", [0, COMPOSED_SLOT])
def test_it_is_a_batched_product_over_views_of_heads(slot):
    tokens, heads = 5, 4
    weights, fused = normal(heads, 24, 16), normal(tokens, heads, 16 + 8)
    ids = np.broadcast_to(np.arange(heads, dtype=np.int32), (tokens, heads))
    out = np.zeros((tokens, heads, 24 + 8), np.float32)
    packed = packed_experts(weights, "float32", slot)
    ops.expert_linear(fused[..., :16], packed, "float32", ids, out[..., :24])
    expected = np.einsum("thk,hnk->thn", fused[..., :16].astype(float), weights)
    np.testing.assert_allclose(out, np.pad(expected, ((0, 0), (0, 0), (0, 8))), atol=1e-5)


@pytest.mark.parametrize("tokens", [1, 9])
def test_the_composed_slot_follows_its_chunks_of_weights(tokens):
    n, k = 1100, 4000
    weights = rounded(normal(2, n, k), "float16")
    packed = packed_experts(weights.astype(np.float32), "float16", COMPOSED_SLOT)
    x, ids = normal(tokens, k), np.resize(np.int32([1, 0, 1]), (tokens, 2))
    out = np.empty((tokens, 2, n), np.float32)
    ops.expert_linear(x, packed, "float16", ids, out)
    every = (weights @ x.T).transpose(2, 0, 1)
    np.testing.assert_allclose(out, np.take_along_axis(every, ids[..., None], 1), atol=2e-3)
