"""The AscendC kernels' own source, run on the stand-in's model of a vector core."""

import os
import subprocess
import sys

import infini.ops
import infini.rt
import numpy as np
import pytest
from support.dtypes import decode, encode
from support.tensors import Argument, Tensor, Upload, dense_strides

pytestmark = pytest.mark.usefixtures("standin")

OPERATORS = ["rms_norm", "fused_add_rms_norm"]
# A little over half a unit in the last place, and for f32 the error of its sums.
TOLERANCE = {"float32": 2e-6, "float16": 4.95e-4, "bfloat16": 3.92e-3}
EPS = 1e-3
VECTOR_CORES = 40


def filled(shape, dtype, seed, strides=None, scale=1, **roles):
    tensor = Tensor.allocate(shape, strides or dense_strides(shape), dtype, seed % 4, **roles)
    tensor[...] = np.random.default_rng(seed).normal(size=shape) * scale
    return tensor


def call(operator, x, other, weight, **options):
    if operator == "rms_norm":
        infini.ops.rms_norm(x, weight, EPS, other, **options)
    else:
        infini.ops.fused_add_rms_norm(x, other, weight, EPS, **options)


def check(standin, operator, shape, dtype, weight_dtype, *, strides=None, scale=1, **options):
    """Compares one call with NumPy. Returns what the stand-in counted."""
    fused = operator != "rms_norm"
    x = filled(shape, dtype, 1, strides, scale, written=fused)
    other = filled(shape, dtype, 2, scale=scale, written=True)
    weight = filled(shape[-1:], weight_dtype, 3) if weight_dtype else None
    upload = Upload({"x": x, "other": other, "weight": weight}, "ascend")
    with standin.counting() as counts:
        call(operator, **upload.arguments, **options)
        results = upload.outputs()

    rows = x.values().astype(np.float64)
    if fused:
        rows = decode(encode(rows + other.values(), dtype), dtype).astype(np.float64)
        np.testing.assert_array_equal(results["other"], rows)
    expected = rows / np.sqrt(np.mean(rows**2, -1, keepdims=True) + EPS)
    expected *= weight.values() if weight else 1
    out = results["x" if fused else "other"]
    np.testing.assert_allclose(out, expected, rtol=TOLERANCE[dtype], atol=1e-7, equal_nan=False)
    return counts


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("operator", OPERATORS)
def test_rows_of_any_length(standin, operator, dtype):
    tile = {"rms_norm": (5632, 7680), "fused_add_rms_norm": (3840, 5632)}[operator]
    tile = tile[dtype != "float32"]
    for length in (1, 7, 8, 17, 65, tile - 1, tile, tile + 1, 2 * tile, 2 * tile + 3, 100_003):
        counts = check(standin, operator, (1, length), dtype, dtype, implementation_index=0)
        assert (counts["ascendc overlapped loads"] > 0) == (length > tile)


@pytest.mark.parametrize("rows", [1, 39, 40, 41, 1013])
@pytest.mark.parametrize("operator", OPERATORS)
def test_rows_are_shared_among_the_cores_and_loaded_ahead(standin, operator, rows):
    counts = check(standin, operator, (rows, 37), "bfloat16", "bfloat16")
    cores = min(rows, VECTOR_CORES)
    assert counts["ascendc blocks"] == cores
    operands = 1 if operator == "rms_norm" else 2
    assert counts["ascendc overlapped loads"] == (rows - cores) * operands


@pytest.mark.parametrize("operator", OPERATORS)
def test_several_long_rows_on_one_core(standin, operator):
    check(standin, operator, (43, 8195), "float16", "float32", implementation_index=0)


@pytest.mark.parametrize("weight_dtype", [*TOLERANCE, None])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_weight_of_any_float_dtype_or_none(standin, dtype, weight_dtype):
    for operator in OPERATORS if weight_dtype else ["fused_add_rms_norm"]:
        for length in (33, 9001):
            check(standin, operator, (2, length), dtype, weight_dtype, implementation_index=0)


@pytest.mark.parametrize("operator", OPERATORS)
def test_squares_too_large_for_f16(standin, operator):
    check(standin, operator, (2, 300), "float16", "float16", scale=5000, implementation_index=0)


@pytest.mark.parametrize("strides", [(57, 19, 1), (-57, -19, 1)])
@pytest.mark.parametrize("operator", OPERATORS)
def test_evenly_spaced_rows_need_no_copy(standin, operator, strides):
    counts = check(standin, operator, (20, 3, 13), "float16", "float16", strides=strides)
    assert counts[f"aclrtlaunch_infini_{operator}"] == 1
    assert not any(name.startswith("aclnn") for name in +counts)


@pytest.mark.parametrize(
    ("strides", "reason"), [((78, 26, 2), "dense last axis"), ((50, 13, 1), "evenly spaced")]
)
@pytest.mark.parametrize("operator", OPERATORS)
def test_other_layouts_go_to_aclnn(standin, operator, strides, reason):
    counts = check(standin, operator, (2, 3, 13), "float32", "float32", strides=strides)
    function = "aclnnRmsNorm" if operator == "rms_norm" else "aclnnInplaceAddRmsNorm"
    assert (counts["ascendc blocks"], counts[function], counts["aclnnAdd"]) == (0, 1, 0)
    with pytest.raises(NotImplementedError, match=reason):
        check(
            standin,
            operator,
            (2, 3, 13),
            "float32",
            "float32",
            strides=strides,
            implementation_index=0,
        )


@pytest.mark.parametrize("length", [100, 9001])
def test_the_output_may_be_the_input(standin, length):
    x, weight = filled((41, length), "float32", 1, written=True), filled((length,), "float32", 2)
    upload = Upload({"x": x, "other": x, "weight": weight}, "ascend")
    call("rms_norm", **upload.arguments, implementation_index=0)
    rows = x.values().astype(np.float64)
    expected = rows / np.sqrt(np.mean(rows**2, -1, keepdims=True) + EPS) * weight.values()
    np.testing.assert_allclose(upload.outputs()["x"], expected, rtol=TOLERANCE["float32"])


def test_offsets_past_32_bits():
    """The stand-in never reuses an address, so two small allocations can lie that far apart."""

    def uploaded(shape, value):
        return infini.rt.Tensor.from_dlpack(np.full(shape, value, np.float16)).to("ascend")

    out, weight, first = uploaded((2, 16), 0), uploaded(16, 1), uploaded(16, 8)
    for _ in range(2**10):
        infini.rt.Tensor(2**22, "float16", "ascend")
    second = uploaded(16, -8)
    stride = (second.data_ptr() - first.data_ptr()) // 2
    assert abs(stride) > 2**32
    rows = Argument(Tensor(None, 0, (2, 16), (stride, 1), "float16"), first.data_ptr(), "ascend")
    call("rms_norm", rows, out, weight, implementation_index=0)
    np.testing.assert_array_equal(out.to("cpu").numpy(), [[1] * 16, [-1] * 16])


def test_a_launch_allocates_nothing(standin):
    check(standin, "rms_norm", (2, 8), "float32", "float32")
    counts = check(standin, "rms_norm", (2, 8), "float32", "float32")
    assert (counts["aclrtMalloc"], counts["aclrtFree"]) == (0, 0)


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_refused_launch_is_our_error(standin, operator):
    launcher = f"aclrtlaunch_infini_{operator}"
    with (
        standin.failing(launcher, 507015),
        pytest.raises(RuntimeError, match=f"{launcher}.*507015"),
    ):
        check(standin, operator, (2, 8), "float32", "float32")


@pytest.mark.parametrize(
    ("chip", "offered"),
    [("Ascend910_9362", True), ("Ascend310P3", False), ("Ascend910B", False)],
)
def test_a_build_offers_them_only_on_its_family_of_chips(chip, offered):
    code = "from infini import ops; print(0 in ops.RmsNorm.active_implementation_indices('ascend'))"
    output = subprocess.check_output(
        [sys.executable, "-c", code], env={**os.environ, "STANDIN_SOC": chip}, text=True
    )
    assert output.strip() == str(offered)


def test_the_stand_in_enforces_the_rules_of_a_core(standin):
    output = subprocess.check_output(
        [standin.folder.parent / "bin/ascendc_broken_kernels"], text=True
    )
    answers = dict(line.split(": ", 1) for line in output.splitlines())
    expected = {
        "capacity": "do not fit",
        "buffers": "at most 64",
        "position": "at most 8",
        "exhausted": "no free buffer",
        "depth": "queue full",
        "empty": "queue empty",
        "leak": "never freed",
        "unqueued load": "pass through its queue",
        "unqueued store": "dequeued VECOUT",
        "freed": "was freed",
        "global bounds": "end of its global tensor",
        "block count": "blockCount",
        "alignment": "32-byte boundary",
        "local bounds": "end of its buffer",
        "bf16": "no bf16 arithmetic",
        "narrowing": "no CAST_NONE",
        "widening": "takes CAST_NONE",
        "barrier": "PipeBarrier",
        "scalar": "V_S",
        "sum": "6",
        "filler": "nan",
    }
    assert answers.keys() == expected.keys()
    for name, text in expected.items():
        assert text in answers[name], name
