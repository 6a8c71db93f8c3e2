"""Each attention kernel at the aligned sizes it needs, and what only a device has to get right."""

import ctypes

import infini.ops
import numpy as np
import pytest
from ops.test_attention import (
    check_kvcache,
    check_varlen,
    flash_attn_varlen_func,
    flash_attn_with_kvcache,
)
from ops.test_dot_product_attention import MASKS, check_attention
from ops.test_paged_attention import check_paged
from support.case import Case
from support.dtypes import FLOATS
from support.runtime_calls import TO_DEVICE, Resources, call, result
from support.tensors import Upload

VARLEN, KVCACHE = "flash_attn_varlen_func", "flash_attn_with_kvcache"
SDPA = "scaled_dot_product_attention"
DECODE, TILES, TENSOR_CORES = "DecodeAttention", "TiledAttention", "TensorCoreAttention"
MERGE = "MergeAttentionSplits"
# Queries, keys, key heads, query heads per key head, head size.
SIZES = [
    (1, 300, 2, 3, 128),
    (1, 270, 1, 8, 64),
    (1, 70, 1, 20, 256),
    (3, 130, 2, 1, 24),
    (7, 600, 1, 2, 96),
    (70, 200, 1, 2, 128),
    (150, 140, 1, 1, 64),
    (40, 520, 1, 2, 40),
    (35, 70, 1, 2, 136),
]
PLAIN_SCORES = {"causal": False, "window_size": (-1, -1), "softcap": 0.0}
WILD = (-1, 2**31 - 1, -(2**31), 10**6)


def name_of(size):
    return "x".join(map(str, size))


@pytest.mark.parametrize("size", SIZES, ids=name_of)
@pytest.mark.parametrize("dtype", FLOATS)
def test_aligned_heads_with_random_options(device, dtype, size):
    queries, keys, *heads = size
    check_varlen(Case(VARLEN, device, dtype, size), (1, queries), (9, keys), *heads)
    check_kvcache(Case(KVCACHE, device, dtype, size), queries, (keys, 40), *heads)


@pytest.mark.parametrize("size", SIZES[:5], ids=name_of)
@pytest.mark.parametrize("cache", ["bfloat16", "float16", "float32", "fp8_e4m3", "fp8_e5m2"])
def test_each_cache_with_sinks_in_aligned_heads(device, cache, size):
    queries, keys, key_heads, group, head_size = size
    case = Case("paged_attention", device, "bfloat16", (size, cache))
    sinks = case.tensor(3 * case.rng.standard_normal(key_heads * group), "float32")
    options = {"cache": cache, "sinks": sinks, "max_queries": queries, "value_size": head_size}
    check_paged(case, (1, queries), (9, keys), key_heads, group, head_size, **options)


@pytest.mark.parametrize("mask_kind", MASKS)
@pytest.mark.parametrize(
    "size", [(1, 200, 64, 32), (5, 70, 16, 136), (70, 90, 72, 128)], ids=name_of
)
def test_aligned_heads_with_masks(device, size, mask_kind):
    case = Case(SDPA, device, "bfloat16", (size, mask_kind))
    check_attention(case, ((2, 2), (2, 2), (2, 1), (1,)), *size, mask_kind)


@pytest.mark.parametrize("queries", [1, 20])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("added", [-1e9, np.finfo(np.float32).min])
def test_a_huge_finite_mask_over_a_whole_row_gives_the_mean(device, dtype, queries, added):
    case = Case(SDPA, device, dtype)
    arguments = {
        "query": case.input((queries, 64)),
        "key": case.input((4, 64)),
        "value": case.tensor(np.repeat([[1], [2], [3], [6]], 64, axis=1)),
        "attn_mask": case.tensor([added] * 4, "float32"),
        "out": case.output((queries, 64)),
    }
    np.testing.assert_equal(case.run(arguments, 0)["out"], 3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_one_long_prompt_among_many_short_ones(device, dtype):
    queries = (1, 0, 2, 1, 260, 1, 0, 0, 3, 1, 1, 1)
    check_varlen(Case(VARLEN, device, dtype), queries, [n + 3 for n in queries], 1, 2, 16)


def paged(case, queries, lengths, head_size=64, group=4, pages=64, appends=False):
    """The arguments of `flash_attn_with_kvcache`, over blocks of 16."""
    batch, blocks = len(lengths), len(lengths) * pages
    shape, new_shape = (batch, queries, group, head_size), (batch, queries, 1, head_size)
    return {
        "q": case.input(shape),
        "k_cache": case.input((blocks, 16, 1, head_size), written=appends),
        "v_cache": case.input((blocks, 16, 1, head_size), written=appends),
        **({name: case.input(new_shape) for name in "kv"} if appends else {}),
        "cache_seqlens": case.tensor(lengths, "int32"),
        "block_table": case.tensor(case.rng.permutation(blocks).reshape(batch, -1), "int32"),
        **PLAIN_SCORES | {"causal": True},
        "rotary_interleaved": False,
        "num_splits": 0,
        "return_softmax_lse": False,
        "out": case.output(shape),
    }


@pytest.mark.parametrize(
    ("dtype", "queries", "pages", "head_size", "on_nvidia", "elsewhere", "splits"),
    [
        ("bfloat16", 1, 64, 128, DECODE, DECODE, True),
        ("float32", 1, 4, 64, DECODE, DECODE, False),
        ("float16", 2, 64, 64, TENSOR_CORES, DECODE, True),
        ("bfloat16", 40, 8, 128, TENSOR_CORES, TILES, False),
        ("float16", 40, 64, 64, TENSOR_CORES, TILES, True),
        ("float32", 40, 8, 64, TILES, TILES, False),
        ("bfloat16", 1, 64, 20, TILES, TILES, True),
    ],
)
def test_which_kernels_run(
    device, standin, dtype, queries, pages, head_size, on_nvidia, elsewhere, splits
):
    case = Case(KVCACHE, device, dtype)
    arguments = paged(case, queries, [pages * 16 - 5], head_size, pages=pages)
    case.check(flash_attn_with_kvcache, **arguments)
    with standin.counting() as change:
        case.run(arguments, 0)
    kernel = on_nvidia if device == "nvidia" else elsewhere
    ran = [change[f"kernel {name}"] for name in (kernel, MERGE, "launches")]
    # The last block of a tile with few rows merges its splits.
    merges = splits and (queries > 4 or kernel == TILES)
    assert (ran[0], ran[1] > 0, ran[2]) == (1, merges, 1 + ran[1])
    assert (change["mma instructions"] > 0) == (kernel == TENSOR_CORES)


def test_a_causal_mask_skips_the_tiles_that_it_hides(device, standin):
    if device != "nvidia":
        pytest.skip("counts tensor-core instructions")
    case, counts = Case(KVCACHE, device, "bfloat16"), []
    arguments = paged(case, 256, [256], group=2, pages=16)
    for causal in (False, True):
        with standin.counting() as change:
            case.run(arguments | {"causal": causal}, 0)
        counts.append(change["mma instructions"])
    # Of 4 x 4 tiles, 10 are on or under the diagonal.
    assert counts[1] * 16 == counts[0] * 10 > 0


def test_lengths_on_the_host_need_no_synchronise(device, standin):
    case = Case(KVCACHE, device, "bfloat16")
    lengths = {"cache_seqlens": case.tensor([70, 9], "int32", host=True)}
    upload = Upload(paged(case, 1, [0, 0]) | lengths, device)
    with standin.counting() as change:
        infini.ops.flash_attn_with_kvcache(**upload.arguments, implementation_index=0)
    assert (change[f"kernel {DECODE}"], change["synchronizes"]) == (1, 0)


@pytest.mark.parametrize(("queries", "head_size"), [(1, 64), (5, 64), (5, 20)])
def test_a_graph_follows_growing_lengths(device, queries, head_size):
    case = Case(KVCACHE, device, "bfloat16")
    arguments = paged(case, queries, [1, 0], head_size)
    upload, graph = Upload(arguments, device), ctypes.c_void_p()
    with Resources() as resources:
        stream = resources.stream()
        infini.ops.flash_attn_with_kvcache(**upload.arguments, stream=stream)
        call("StreamBeginCapture", stream, 0)
        infini.ops.flash_attn_with_kvcache(**upload.arguments, stream=stream)
        call("StreamEndCapture", stream, ctypes.byref(graph))
        resources.callback(call, "GraphDestroy", graph.value)
        runnable = result("GraphInstantiate", graph.value)
        resources.callback(call, "GraphExecDestroy", runnable)
        for lengths in np.array([[65, 1], [1024, 700], [3, 0]], np.int32):
            call("StreamSynchronize", stream)
            call("Memcpy", upload.arguments["cache_seqlens"].data_ptr(), lengths, 8, TO_DEVICE)
            arguments["cache_seqlens"][...] = lengths
            call("GraphLaunch", runnable, stream)
            call("StreamSynchronize", stream)
            np.testing.assert_equal(upload.outputs(), case.run(arguments))


# One of each kernel: queries, head size.
each_kernel = pytest.mark.parametrize("size", [(1, 64), (20, 64), (3, 20)], ids=name_of)


def assert_same_results(case, wild, tame):
    """A tensor is fenced with NaN, and `run` fails on a write outside it."""
    outputs = case.run(wild, 0)
    assert all(np.isfinite(x).all() for x in outputs.values())
    np.testing.assert_equal(outputs, case.run(tame, 0))


def clipped(case, tensor, low, high):
    return case.tensor(np.clip(tensor.values(), low, high), "int32")


@each_kernel
def test_wild_lengths_and_blocks_are_clamped(device, size):
    case = Case(KVCACHE, device, "float16")
    wild = paged(case, size[0], [*WILD, 200], size[1], pages=16)
    wild["block_table"][:, 2:6] = WILD
    wild["cache_leftpad"] = case.tensor([5, -7, 3, 2**31 - 1, 20], "int32")
    tame = wild | {
        "block_table": clipped(case, wild["block_table"], 0, 79),
        "cache_seqlens": clipped(case, wild["cache_seqlens"], 0, 256),
        "cache_leftpad": case.tensor([0, 0, 0, 256, 20], "int32"),
    }
    assert_same_results(case, wild, tame)


@each_kernel
def test_wild_cache_rows_are_clamped(device, size):
    case = Case(KVCACHE, device, "float16")
    wild = paged(case, size[0], [16] * 4, size[1], pages=1)
    del wild["block_table"]
    wild["cache_batch_idx"] = case.tensor(WILD, "int32")
    tame = wild | {"cache_batch_idx": clipped(case, wild["cache_batch_idx"], 0, 3)}
    assert_same_results(case, wild, tame)


def test_new_keys_without_a_place_are_dropped(device):
    case = Case(KVCACHE, device, "float16")
    arguments = paged(case, 2, [31, 2**31 - 1, 3, 3], pages=2, appends=True)
    arguments["block_table"][2:, 0] = (-1, 8)
    # Shorter than every position, and with a last row that turns nothing.
    arguments["rotary_cos"] = case.tensor([[0.0] * 32, [1.0] * 32])
    arguments["rotary_sin"] = case.tensor([[1.0] * 32, [0.0] * 32])
    outputs, block = case.run(arguments, 0), int(arguments["block_table"].values()[0, 1])
    for name in "kv":
        expected = arguments[f"{name}_cache"].values()
        expected[block, 15] = arguments[name].values()[0, 0]
        np.testing.assert_equal(outputs[f"{name}_cache"], expected)
    assert np.isfinite(outputs["out"]).all()


@each_kernel
@pytest.mark.parametrize("is_paged", [False, True])
def test_wild_prefix_sums_are_clamped(device, size, is_paged):
    case, (queries, head_size) = Case(VARLEN, device, "float16"), size
    shape, key_shape = (
        (3 * queries, 2, head_size),
        (*((3, 16) if is_paged else (48,)), 1, head_size),
    )

    def arguments(query_sums, key_sums):
        table = {"block_table": case.tensor([[2], [0], [1]], "int32")} if is_paged else {}
        sums = {"cu_seqlens_q": query_sums, "cu_seqlens_k": key_sums}
        return common | table | {name: case.tensor(x, "int32") for name, x in sums.items()}

    common = {"q": case.input(shape), "k": case.input(key_shape), "v": case.input(key_shape)}
    common |= {"max_seqlen_q": queries, "max_seqlen_k": 48, "dropout_p": 0.0}
    common |= PLAIN_SCORES | {"deterministic": False}
    common |= {"return_attn_probs": False, "out": case.output(shape)}
    wild = arguments([-(2**31), queries, 2 * queries, 2**31 - 1], [-5, 9, 2**31 - 1, -(2**31)])
    tame = arguments(np.arange(4) * queries, [0, 9, 25, 25] if is_paged else [0, 9, 48, 48])
    assert_same_results(case, wild, tame)
    case.check(flash_attn_varlen_func, **tame)
