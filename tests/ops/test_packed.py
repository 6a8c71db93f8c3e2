import numpy as np
import pytest
from infini import ops
from support.case import Case
from support.conformance import at_sizes, conformance
from support.coverage import COMPOSED_SLOT
from support.dtypes import FLOATS, INDICES, rounded
from support.expectations import EPSILON, Near, Satisfies, assert_meets, sum_error
from support.packed import (
    FORMATS,
    INTEGER_FORMATS,
    for_each_element,
    groups_of,
    in_each_layout,
    input_rounding,
    packed_array,
    random_weight,
    unpack,
    weight_rounding,
)
from support.plain_calls import plain_call

# How far below zero each scale that is tried puts the extreme of a group.
REACHES = {
    "int8": 128 - np.arange(8),
    "int6": 32.75 - np.arange(8) / 2,
    "int5": 16.75 - np.arange(8) * 3 / 8,
    "int4": 8.75 - np.arange(8) / 4,
    "bell4": 35.0 - np.arange(8),
}
BELL = np.array([-32, -26, -21, -16, -12, -9, -6, -3, 0, 3, 6, 9, 13, 17, 22, 28])


def least_squared_error(groups, extremes, format):
    zero = 2 ** (int(format[-1]) - 1)
    scales = rounded(-extremes[..., None, None] / REACHES[format][:, None], "bfloat16")
    scaled = groups[..., None, :] / scales
    levels = np.clip(np.round(scaled), -zero, zero - 1)
    if format == "bell4":
        levels = BELL[np.searchsorted((BELL[1:] + BELL[:-1]) / 2, scaled)]
    return ((np.nan_to_num(levels) * scales - groups[..., None, :]) ** 2).sum(-1).min(-1)


def quantized(weight, format):
    """Each group is as near as the best of the scales allows, or NaN if it was not finite."""
    groups = groups_of(weight)
    high, low = groups.max(-1), groups.min(-1)
    # Either of two opposite extremes may count.
    ends = np.where(high > -low, high, low), np.where(high >= -low, high, low)
    least = np.maximum(*(least_squared_error(groups, x, format) for x in ends))
    # The search compares errors before its scales are rounded to bf16.
    allowed = least * (1 + 2.0**-5) + 32 * (EPSILON * np.maximum(high, -low)) ** 2
    is_finite = for_each_element(np.isfinite(groups).all(-1), weight.shape[1])

    def holds(actual):
        is_near = (groups_of(actual - weight) ** 2).sum(-1) <= allowed
        return np.where(is_finite, for_each_element(is_near, weight.shape[1]), np.isnan(actual))

    return Satisfies(holds)


def check_pack_weight(case, rows, columns, format):
    weight = case.input((rows, columns), scale=case.choice((1, 1e-3, 300)))
    values = weight.values()
    expected = rounded(values, format) if format in FLOATS else quantized(values, format)
    for _ in in_each_layout(case):
        actual = unpack(case, case.packed(weight, format), format, weight.shape)
        assert_meets(f"weight in {format}, slot {case.slot}", actual, expected, "float32")


@conformance("pack_weight", effort=0.5)
def test_pack_weight(case):
    check_pack_weight(case, *case.lengths(2), case.choice(FORMATS))


@at_sizes("pack_weight", [(67, 1031)], dtypes=("float32",))
def test_pack_weight_large(case, rows, columns):
    check_pack_weight(case, rows, columns, "bfloat16")
    # On the CPU, these rows are two chunks of the composed slot.
    check_pack_weight(case, rows if case.device == "cpu" else 3, columns, "int4")


@pytest.mark.parametrize("format", INTEGER_FORMATS)
def test_tiny_groups_are_zeros_and_huge_ones_finite(device, format):
    case = Case("pack_weight", device, "float32")
    values = np.repeat([[0, 9e-36, -2e-35, 1e38]], 32, axis=1)
    for _ in in_each_layout(case):
        actual = unpack(case, case.packed(case.tensor(values), format), format, values.shape)
        np.testing.assert_allclose(actual, np.where(values == 9e-36, 0, values), rtol=2.0**-7)


def check_packed_linear(case, m, n, k, format):
    def dtype():
        return case.choice((case.dtype, case.dtype, *FLOATS))

    def packed_linear(a):
        bias = 0 if getattr(a, "bias", None) is None else a.bias
        value = a.input @ weight.T + bias
        error = sum_error(k + 1, abs(a.input) @ abs(weight).T + abs(bias)) + EPSILON * abs(value)
        error += abs(a.input) @ weight_rounding(a, weight).T
        return {"out": Near(value, error + input_rounding(a, case.slot) @ abs(weight).T)}

    for _ in in_each_layout(case):
        packed, weight = random_weight(case, n, k, format)
        options = {"bias": case.maybe(case.input((n,), dtype())), "may_round": case.flag()}
        case.check(
            packed_linear,
            input=case.input((m, k), finite=format not in FLOATS),
            packed=packed,
            format=format,
            **case.choice((options, options, options, {})),
            out=case.output((m, n), dtype()),
        )


@conformance("packed_linear", effort=0.5)
def test_packed_linear(case):
    check_packed_linear(case, *case.counts(1), *case.lengths(2), case.choice(FORMATS))


@at_sizes("packed_linear", [(1, 259, 1031), (131, 67, 577)], dtypes=("float32", "bfloat16"))
def test_packed_linear_large(case, m, n, k):
    # Packing that many integers would take a stand-in seconds.
    for format in ("bfloat16", "int6") if case.device == "cpu" else ("bfloat16",):
        check_packed_linear(case, m, n, k, format)


@conformance("packed_embedding", effort=0.5)
def test_packed_embedding(case):
    format, [tokens], (rows, columns) = case.choice(FORMATS), case.counts(1), case.lengths(2)
    for _ in in_each_layout(case):
        packed, weight = random_weight(case, rows + 1, columns, format)
        case.check(
            lambda a, weight=weight: {"out": weight[a.input]},
            input=case.tensor(case.rng.integers(rows + 1, size=tokens), case.choice(INDICES)),
            packed=packed,
            format=format,
            out=case.output((tokens, columns)),
        )


@pytest.mark.parametrize("format", ["float16", "int8"])
def test_the_composed_slot_follows_its_chunks_of_rows(format):
    """Each weight is repeated, so the rows of a later chunk have known results."""
    rng, repeats = np.random.default_rng(0), 350
    few = packed_array(rng.standard_normal((3, 4096), np.float32), format, COMPOSED_SLOT)
    weight = np.empty((3, 4096), np.float32)
    ops.packed_embedding(np.arange(3), few, format, weight)
    rows = np.empty((3 * repeats, 4096), np.float32)
    ops.packed_embedding(np.arange(len(rows)) % 3, few, format, rows)
    np.testing.assert_array_equal(rows, np.tile(weight, (repeats, 1)))

    products = weight @ weight.T / 4096
    tall = np.empty((len(rows), 3), np.float16)
    ops.packed_linear(rows / 4096, few, format, tall)
    np.testing.assert_allclose(tall, np.tile(products, (repeats, 1)), atol=1e-3)
    wide, bias = np.empty((3, len(rows)), np.float32), rng.standard_normal(len(rows), np.float32)
    ops.packed_linear(weight / 4096, np.tile(few, (repeats, 1)), format, bias, False, wide)
    np.testing.assert_allclose(wide, np.tile(products, repeats) + bias, atol=1e-5)


@pytest.mark.parametrize("slot", [0, COMPOSED_SLOT])
@pytest.mark.parametrize("format", FORMATS)
def test_blocks_may_be_packed_separately(format, slot):
    weight = np.random.default_rng(0).standard_normal((69, 41), np.float32)
    block = ops.packed_block_rows(format, implementation_index=slot)
    whole = packed_array(weight, format, slot)
    parts = np.zeros_like(whole)
    ops.pack_weight(weight[:block], format, parts[:1])
    ops.pack_weight(weight[block:], format, parts[1:])
    np.testing.assert_array_equal(parts, whole)


@pytest.mark.parametrize(
    "operator", ["pack_weight", "packed_linear", "packed_embedding", "expert_linear"]
)
@pytest.mark.parametrize(("layout", "slot"), [(0, COMPOSED_SLOT), (COMPOSED_SLOT, 0)])
def test_a_slot_declines_the_layout_of_the_other(operator, layout, slot):
    if (operator, slot) == ("pack_weight", 0):
        pytest.skip("the CPU's kernel quantises for either layout")
    case, arguments = plain_call(operator, "cpu", slot=layout)
    with pytest.raises(NotImplementedError, match="does not take a weight in the layout of"):
        case.run(arguments, slot)


def test_the_cpu_s_layout_is_refused_elsewhere(device):
    if device == "cpu":
        pytest.skip("the CPU takes its own layout")
    _, arguments = plain_call("packed_linear", "cpu")
    case = Case("packed_linear", device, "float32")
    with pytest.raises(ValueError, match=r"packed must have shape \[4, 16\], for a weight \[4, 8"):
        case.run(arguments)


def test_a_packed_shape_is_close_to_the_size_of_its_weights():
    sizes = [np.prod(ops.packed_shape(64, 128, format)) * 8 / (64 * 128) for format in FORMATS]
    assert sizes == [32, 16, 16, 8.5, 6.5, 5.5, 4.5, 4.5]
    assert ops.packed_shape(3, 5, "float16", "ascend:1") == (3, 10)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"rows": -1}, ValueError, "rows must"),
        ({"columns": 1.5}, TypeError, "columns must be an integer"),
        ({"columns": 2**63 - 1}, ValueError, "a weight that memory can hold"),
        ({"rows": 2**62, "columns": 2**20}, ValueError, "a weight that memory can hold"),
        ({"format": "int7"}, ValueError, "format must be 'float32' or .*, but is 'int7'"),
        ({"format": None}, TypeError, "format must be a string"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"implementation_index": 8}, ValueError, r"one of \[0, 7\] on cpu, but is 8"),
        ({"implementation_index": 0, "device": "mlu"}, ValueError, r"one of \[7\] on cambricon"),
    ],
)
def test_packed_shape_names_a_bad_argument(changes, error, message):
    with pytest.raises(error, match=message):
        ops.packed_shape(**{"rows": 1, "columns": 1, "format": "int8"} | changes)
