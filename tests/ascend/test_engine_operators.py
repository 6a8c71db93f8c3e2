"""The engine's operators in slot 0 against the CPU, at sizes that cross tiles, cores and parts."""

import infini.ops
import numpy as np
import pytest
from support.case import Case
from support.plain_calls import plain_call
from support.runtime_calls import Resources, call
from support.sampling import distribution, mask_of, row_of, sample
from support.sdks import python_output
from support.tensors import Upload

ASCEND = "ascend"
ATTENTION = "aclnnFusedInferAttentionScoreV4"
# A unit in the last place.
UNIT = {"float32": 2.0**-20, "float16": 2.0**-10, "bfloat16": 2.0**-7}

pytestmark = pytest.mark.usefixtures("standin")


def assert_as_on_the_cpu(standin, case, arguments, scale=1.0):
    """Within a rounding of each result, or of `scale`. Returns what the stand-in counted."""
    expected = Case(case.operator, "cpu", case.dtype).run(arguments)
    actual = case.run_strictly(arguments, 0)
    unit = UNIT[case.dtype]
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, unit, unit * scale, equal_nan=False)
    with standin.counting() as counts:
        case.run(arguments, 0)
    return counts


def attention(case, queries, keys, heads=4, key_heads=2, size=32, value_size=None, block=16):
    width = -(-max(keys) // block) + 1
    # The sequences share blocks, and name more of them than there are.
    blocks = width
    cache = case.input((blocks, block, key_heads, size))
    table = np.stack([case.rng.permutation(blocks) for _ in keys])
    return {
        "q": case.input((sum(queries), heads, size)),
        "k_cache": cache,
        "v_cache": cache.narrow(3, 0, value_size) if value_size else case.input(cache.shape),
        "query_bounds": case.tensor(np.cumsum([0, *queries]), "int32", host=True),
        "key_counts": case.tensor(keys, "int32", host=True),
        "block_table": case.tensor(table, "int32"),
        "out": case.output((sum(queries), heads, value_size or size)),
    }


@pytest.mark.parametrize("queries", [(1, 1, 1), (20, 1, 3)], ids=["decode", "mixed"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ({}, {}),
        ({"block": 512}, {"scale": 0.4}),
        ({}, {"window": 1}),
        ({}, {"window": 18}),
        ({}, {"window": 18, "sinks": [-2, 0, 1.5, 6]}),
        ({"value_size": 20}, {}),
        ({"heads": 5, "key_heads": 1, "size": 576, "value_size": 512}, {}),
        ({"heads": 128, "key_heads": 1, "size": 576, "value_size": 512}, {"scale": 0.03}),
    ],
    ids=str,
)
def test_paged_attention_is_one_fused_call(standin, dtype, queries, sizes, options):
    case = Case("paged_attention", ASCEND, dtype)
    if "sinks" in options:
        options = options | {"sinks": case.tensor(options["sinks"], "float32")}
    arguments = attention(case, queries, (50, 17, 3), **sizes) | options
    assert assert_as_on_the_cpu(standin, case, arguments, 0.01)[ATTENTION] == 1


def test_prompts_with_the_widest_heads_go_one_by_one(standin):
    case = Case("paged_attention", ASCEND, "bfloat16")
    arguments = attention(case, (5, 1, 3), (130, 17, 3), size=512, block=128)
    assert assert_as_on_the_cpu(standin, case, arguments, 0.01)[ATTENTION] == 3


@pytest.mark.full
def test_latent_attention_copies_a_few_sequences_at_a_time(standin):
    case = Case("paged_attention", ASCEND, "bfloat16")
    arguments = attention(case, (2, 1, 3), (50000, 17, 3), 1, 1, 576, 512, block=128)
    assert assert_as_on_the_cpu(standin, case, arguments, 0.01)[ATTENTION] == 2


def test_a_950_has_no_fused_attention():
    code = """
import numpy as np
from infini import ops, rt
q, out = (rt.Tensor((1, 1, 16), "float16", "ascend") for _ in range(2))
k, table = rt.Tensor((1, 16, 1, 16), "float16", "ascend"), rt.Tensor((1, 1), "int32", "ascend")
ops.paged_attention(q, k, k, np.int32([0, 1]), np.int32([1]), table, out)
print(out.numpy().sum())
"""
    assert python_output("-c", code, STANDIN_SOC="Ascend950PR_9579") == "0.0\n"


@pytest.mark.parametrize(
    ("dtype", "tokens", "heads", "size", "rotated", "is_neox"),
    [
        ("bfloat16", 45, 35, 128, 128, True),
        ("float32", 3, 130, 22, 10, False),
        ("float16", 2, 3, 2048, 2048, False),
        ("float32", 2, 3, 2040, 6, True),
        ("float16", 70000, 1, 2, 2, True),
    ],
)
def test_rotating_and_caching_is_one_launch(standin, dtype, tokens, heads, size, rotated, is_neox):
    case = Case("rotate_and_cache", ASCEND, dtype)
    fused = case.in_place((tokens, 4 * heads, size))
    blocks = tokens // 3 + 1
    slots = case.rng.permutation(3 * blocks)[:tokens]
    arguments = {
        "positions": case.tensor(case.rng.integers(9, size=tokens), "int32"),
        "query": fused.narrow(1, 0, 2 * heads),
        "key": fused.narrow(1, 2 * heads, heads),
        "value": fused.narrow(1, 3 * heads, heads, written=False),
        "cos_sin_cache": case.input((9, rotated), "float32"),
        "is_neox": is_neox,
        "slot_mapping": case.tensor(np.where(np.arange(tokens) == 1, -1, slots), "int64"),
        "key_cache": case.in_place((blocks, 3, heads, size)),
        "value_cache": case.in_place((blocks, 3, heads, size)),
    }
    counts = assert_as_on_the_cpu(standin, case, arguments)
    assert counts["aclrtlaunch_infini_rotate_and_cache"] == 1
    assert not any(name.startswith("aclnn") for name in +counts)


@pytest.mark.parametrize("operator", ["rotary_embedding", "reshape_and_cache_flash"])
def test_either_half_is_one_launch_too(standin, operator):
    counts = assert_as_on_the_cpu(standin, *plain_call(operator, ASCEND))
    assert counts["aclrtlaunch_infini_rotate_and_cache"] == 1
    assert not any(name.startswith("aclnn") for name in +counts)


@pytest.mark.parametrize(
    ("dtype", "tokens", "choices", "experts", "width", "depth"),
    [
        ("float32", 2700, 2, 1024, 3, 2),
        ("float32", 3, 3, 2, 4100, 5),
        ("bfloat16", 30, 3, 7, 9, 4100),
    ],
)
@pytest.mark.parametrize("weighs", [False, True])
def test_experts_are_one_grouped_product(
    standin, dtype, tokens, choices, experts, width, depth, weighs
):
    case = Case("expert_linear", ASCEND, dtype)
    matrices = case.input((experts, width, depth), scale=depth**-0.5).stored()
    arguments = {
        "input": case.input((tokens, choices, depth) if weighs else (tokens, depth)),
        "packed": case.tensor(matrices.reshape(experts, width, -1).view(np.uint8), "uint8"),
        "format": dtype,
        "expert_ids": case.tensor(case.rng.integers(-1, experts, (tokens, choices)), "int32"),
        "bias": case.input((experts, width), "float16"),
        "weights": case.tensor(case.rng.random((tokens, choices)), "float32") if weighs else None,
        "out": case.output((tokens, width) if weighs else (tokens, choices, width)),
    }
    counts = assert_as_on_the_cpu(standin, case, arguments, 4)
    assert [n for name, n in (+counts).items() if name.startswith("aclnn")] == [1, 1]
    assert counts["aclnnGroupedMatmulV4"] == 1


def test_a_seed_draws_the_token_of_the_composed_slot(standin):
    """Across tiles and chunks, each with edits and a mask. Sums round apart, so a few differ."""
    case, rows, vocabulary = Case("sample", ASCEND, "float32"), 45, 9001
    rng = case.rng
    logits = case.input((rows, vocabulary)).values()
    settings = {
        "temperature": rng.choice([0, 0.8, 3], rows),
        "top_k": rng.choice([0, 5, 4097], rows),
        "top_p": rng.choice([0.95, 1], rows),
        "min_p": rng.choice([0, 0.2], rows),
        "history": rng.integers(-1, vocabulary, (rows, 900)),
        "repetition_penalty": [1.5],
        "presence_penalty": [-1.0],
        "mask": mask_of(rng.random((rows, vocabulary)) < 0.8),
    }
    with standin.counting() as change:
        case.run({"logits": case.tensor(logits), "tokens": case.output((rows,), "int32")})
    assert change["aclrtlaunch_infini_draw"] == 4
    results = sample(case, logits, 3, seed=np.arange(rows), **settings)
    ours, composed = results[0], results[7]
    assert (ours["tokens"] == composed["tokens"]).mean() > 0.9
    for row, token in enumerate(ours["tokens"]):
        assert distribution(logits[row], row_of(settings, row), 1e-4)[token] > 0
    np.testing.assert_array_equal(ours["top_tokens"], composed["top_tokens"])
    np.testing.assert_allclose(ours["top_logprobs"], composed["top_logprobs"], 1e-5)
    logprobs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    np.testing.assert_allclose(ours["logprobs"], logprobs[range(rows), ours["tokens"]], 1e-5)


def test_settings_survive_until_their_queued_call_runs(standin):
    """More calls are queued than there are blocks of pinned memory for them."""
    case, count = Case("sample", ASCEND, "float32"), 20
    arguments = {"logits": case.tensor(np.zeros((1, count))), "tokens": case.output((1,), "int32")}
    uploads = [Upload(arguments, ASCEND) for _ in range(count)]
    with Resources() as own, standin.counting() as change:
        stream = own.stream()
        for token, upload in enumerate(uploads):
            bias = {"bias_tokens": np.int32([[token]]), "bias": np.float32([[99]])}
            infini.ops.sample(**upload.arguments, **bias, stream=stream)
        call("StreamSynchronize", stream)
    assert [upload.outputs()["tokens"][0] for upload in uploads] == list(range(count))
    assert change["aclrtMallocHost"] <= 8


@pytest.mark.parametrize("format", ["int8", "int4"])
@pytest.mark.parametrize(
    ("dtype", "width", "depth"),
    [
        ("float32", 45, 4200),
        ("bfloat16", 3, 64),
        pytest.param("float32", 4100, 4096, marks=pytest.mark.full, id="two parts"),
    ],
)
def test_integer_weights_are_unpacked_for_one_product(standin, format, dtype, width, depth):
    case = Case("packed_linear", ASCEND, dtype, slot=7)
    weight = case.input((width, depth), "float32", scale=depth**-0.5)
    packed = Case("pack_weight", "cpu", "float32", slot=7).packed(weight, format)
    arguments = {
        "input": case.input((5, depth)),
        "packed": packed,
        "format": format,
        "bias": case.input((width,)),
        "out": case.output((5, width)),
    }
    counts = assert_as_on_the_cpu(standin, case, arguments, 8 if dtype == "float32" else 1)
    parts = 1 + width // 4096
    assert counts["aclrtlaunch_infini_unpack_weights"] == counts["aclnnAddmm"] == parts
