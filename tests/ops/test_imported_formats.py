"""Formats that come quantised keep their values, bit for bit, in either layout."""

import numpy as np
import pytest
from infini import ops
from support.case import Case
from support.conformance import conformance, skip_unless_served
from support.expectations import EPSILON, Near, sum_error
from support.imported import (
    GGUF_FORMATS,
    IMPORTED_FORMATS,
    block_size,
    dequantized_blocks,
    fp8_values,
    pack,
    random_source,
)
from support.packed import in_each_layout, input_rounding, unpack


def case_of(operator, device, format):
    skip_unless_served(operator, device, "float32")
    return Case(operator, device, "float32", format, "any")


@pytest.mark.parametrize("format", IMPORTED_FORMATS)
def test_values_are_the_format_s_own(device, format):
    case = case_of("packed_embedding", device, format)
    for shape in ((35, 512), (3, 300)) if device == "cpu" else ((3, 300),):
        arguments, weight = random_source(case, *shape, format, largest=np.inf)
        if device != "cpu":  # A device may flush subnormals.
            weight[abs(weight) < 1e-35] = np.nan
        for _ in in_each_layout(case):
            actual = unpack(case, pack(case, arguments, shape), format, shape)
            np.testing.assert_array_equal(np.where(np.isnan(weight), np.nan, actual), weight)


@pytest.mark.parametrize("format", IMPORTED_FORMATS)
def test_products(device, format):
    case = case_of("packed_linear", device, format)
    sizes = ((1, 150, 544), (2, 17, 256), (7, 33, 288), (37, 41, 528))
    for m, n, k in sizes if device == "cpu" else ((1, 5, 288), (19, 3, 288)):
        arguments, weight = random_source(case, n, k, format)

        def packed_linear(a, weight=weight, k=k):
            # Offsets and codes are summed apart, and each may exceed its weight.
            bound = np.broadcast_to(4 * abs(weight).max(-1, keepdims=True), weight.shape)
            value = a.input @ weight.T
            error = sum_error(k, abs(a.input) @ bound.T) + EPSILON * abs(value)
            return {"out": Near(value, error + input_rounding(a, case.slot) @ abs(weight).T)}

        for _ in in_each_layout(case):
            case.check(
                packed_linear,
                input=case.input((m, k)),
                packed=pack(case, arguments, (n, k)),
                format=format,
                bias=None,
                may_round=case.flag(),
                out=case.output((m, n)),
            )


@pytest.mark.parametrize("format", IMPORTED_FORMATS)
def test_a_row_s_bits_depend_on_no_other_row_and_are_an_expert_s(format):
    case, (n, k) = Case("packed_linear", "cpu", "float32", format), (70, 544)
    packed = pack(case, random_source(case, n, k, format)[0], (n, k)).stored().copy()
    x = case.rng.standard_normal((45, k), np.float32)
    every = np.empty((len(x), n), np.float32)
    ops.packed_linear(x, packed, format, None, True, every)
    for rows in (1, 2, 3, 9, 17):
        out, ids = np.empty((rows, n), np.float32), np.ones((rows, 1), np.int32)
        ops.packed_linear(x[:rows], packed, format, None, True, out)
        np.testing.assert_array_equal(out, every[:rows])
        stack = np.stack([0 * packed, packed])
        ops.expert_linear(x[:rows], stack, format, ids, None, None, True, out[:, None])
        np.testing.assert_array_equal(out, every[:rows])


@pytest.mark.parametrize("format", GGUF_FORMATS)
def test_a_weight_takes_the_bytes_that_it_has_in_a_file(format):
    width, size = block_size(format)
    assert np.prod(ops.packed_shape(32, 512, format)) == 32 * 512 // width * size


def test_a_product_reads_every_fp8_code(device):
    case = case_of("packed_linear", device, "fp8")
    codes = np.arange(256, dtype=np.uint8)[:, None].repeat(4, 1) * np.uint8([0, 0, 1, 0])
    arguments = {"weight": case.tensor(codes, "uint8"), "scales": case.tensor(np.ones((256, 1)))}
    for _ in in_each_layout(case):
        case.check(
            lambda _: {"out": Near(fp8_values(codes[:, 2].copy())[None].astype(np.float64), 0)},
            input=case.tensor([[0, 0, 1, 0]]),
            packed=pack(case, arguments | {"format": "fp8_g128"}, codes.shape),
            format="fp8_g128",
            out=case.output((1, 256)),
        )


def test_mxfp4_also_comes_as_codes_and_scales():
    case = Case("packed_embedding", "cpu", "float32")
    blocks = case.rng.integers(256, size=(255, 17), dtype=np.uint8)
    blocks[:, 0] = range(255)
    arguments = {
        "weight": case.tensor(np.hstack([blocks[:, 1:] % 16, blocks[:, 1:] // 16]), "uint8"),
        "scales": case.tensor(2.0 ** (blocks[:, :1] - 127.0)),
        "format": "mxfp4",
    }
    actual = unpack(case, pack(case, arguments, (255, 32)), "mxfp4", (255, 32))
    np.testing.assert_array_equal(actual, dequantized_blocks(blocks, "mxfp4"))
    for scale in (3, -2):
        arguments["scales"] = case.tensor(np.full((255, 1), scale, np.float32))
        with pytest.raises(
            ValueError, match=f"must be powers of two for mxfp4, but one is {scale}"
        ):
            pack(case, arguments, (255, 32))


BYTES, SCALES = np.zeros((2, 144), np.uint8), np.zeros((2, 2), np.float32)


@pytest.mark.parametrize(
    ("format", "arguments", "message"),
    [
        ("q4_k", {"weight": SCALES}, "weight must .*uint8"),
        ("q5_k", {}, "weight must have rows of whole blocks of q5_k, which have 176 bytes"),
        ("q4_k", {"columns": 257}, "columns must be from 1 to 256, but is 257"),
        ("q4_0", {"columns": 224}, "columns must be from 225 to 256, but is 224"),
        ("int4", {"weight": SCALES, "columns": 2}, "columns must be left out for int4"),
        ("q4_k", {"scales": SCALES}, "scales must be left out for q4_k"),
        ("uint4_g128", {}, "scales must be given for uint4_g128"),
        ("uint4_g64", {"scales": SCALES}, r"scales must have shape \[2, 3\]"),
        ("uint8_g128", {"scales": SCALES, "zero_points": SCALES}, "zero_points must .*uint8"),
        ("fp8_g128", {"scales": SCALES, "zero_points": BYTES[:, :2]}, "zero_points must be left"),
    ],
)
def test_pack_weight_names_a_bad_argument(format, arguments, message):
    packed = np.zeros(ops.packed_shape(2, 256, format), np.uint8)
    with pytest.raises((ValueError, TypeError), match=message):
        ops.pack_weight(**{"weight": BYTES} | arguments, format=format, packed=packed)
    assert not packed.any()


@conformance("select_columns", effort=0.3)
def test_select_columns(case):
    (tokens, choices, experts), (depth, width) = case.counts(3), case.lengths(2)
    sources = case.rng.integers(-2, depth + 2, (experts + 1, width))
    ids = case.maybe(case.rng.integers(-1, experts + 2, (tokens, choices)))
    leading = (tokens,) if ids is None else (tokens, choices)

    def select_columns(a):
        out = np.zeros((*leading, width))
        for index in np.ndindex(leading):
            if 0 <= (expert := 0 if ids is None else ids[index]) <= experts:
                known = (sources[expert] >= 0) & (sources[expert] < depth)
                out[index][known] = a.input[index[: a.input.ndim - 1]][sources[expert][known]]
        return {"out": out}

    case.check(
        select_columns,
        input=case.input((*case.choice((leading, leading[:1])), depth)),
        sources=case.tensor(sources, "int32"),
        expert_ids=None if ids is None else case.tensor(ids, "int32"),
        out=case.output((*leading, width)),
    )
