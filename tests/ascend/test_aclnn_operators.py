"""What the conformance suite does not reach: the fused kernel's shapes, bad indices, refusals."""

import contextlib
from types import SimpleNamespace

import infini.ops
import numpy as np
import pytest
from support.attention import attend
from support.case import Case
from support.expectations import Near, assert_meets
from support.plain_calls import PLAIN_CALLS, plain_call
from support.tensors import Upload

ASCEND = "ascend"
FUSED = "aclnnFusedInferAttentionScoreV4"
REFUSALS = [161002, 561002, 561103]
RUNTIME_FAILURE = 361001
HEADS, KEY_HEADS, HEAD_SIZE, BLOCK = 4, 2, 32, 128

pytestmark = pytest.mark.usefixtures("standin")


def paged(case, lengths, block_size=BLOCK):
    """Caches, a block table padded with nonsense, and each sequence's keys and values."""
    needed = -(-np.array(lengths) // block_size)
    table = np.full((len(lengths), max(needed) + 1), -7)
    table[np.arange(table.shape[1]) < needed[:, None]] = case.rng.permutation(sum(needed))
    shape = (sum(needed), block_size, KEY_HEADS, HEAD_SIZE)
    caches = [Case(case.operator, ASCEND, case.dtype, seed).input(shape) for seed in (1, 2)]
    sequences = [
        [np.concatenate(cache.values()[row[:count]])[:length] for cache in caches]
        for row, count, length in zip(table, needed, lengths, strict=True)
    ]
    return caches, case.tensor(table, "int32"), sequences


def assert_attends(case, arguments, queries, sequences, slot=0):
    options = SimpleNamespace(**arguments)
    parts = [attend(options, 0, q, k, v)[0] for q, (k, v) in zip(queries, sequences, strict=True)]
    out = case.run(arguments, slot)["out"].reshape(-1, HEADS, HEAD_SIZE)
    expected = Near(
        np.concatenate([x.value for x in parts]), np.concatenate([x.error for x in parts])
    )
    assert_meets("out", out, expected, case.dtype)


def varlen_call(case, queries, keys, is_paged=True, causal=True, on_host=True, block_size=BLOCK):
    q = case.input((sum(queries), HEADS, HEAD_SIZE))
    if is_paged:
        (k, v), table, sequences = paged(case, keys, block_size)
    else:
        k, v = (case.input((sum(keys) + 2, KEY_HEADS, HEAD_SIZE)) for _ in range(2))
        parts = (np.split(x.values(), np.cumsum(keys))[:-1] for x in (k, v))
        table, sequences = None, list(zip(*parts, strict=True))
    arguments = {
        "q": q,
        "k": k,
        "v": v,
        "cu_seqlens_q": case.tensor(np.cumsum([0, *queries]), "int32", host=on_host),
        "cu_seqlens_k": case.tensor(np.cumsum([0, *keys]), "int32", host=on_host),
        "alibi_slopes": None,
        "block_table": table,
        "max_seqlen_q": max(queries),
        "max_seqlen_k": max(keys),
        "dropout_p": 0.0,
        "softmax_scale": case.choice((None, 0.3)),
        "causal": causal,
        "window_size": (-1, -1),
        "softcap": 0.0,
        "deterministic": False,
        "return_attn_probs": False,
        "out": case.output(q.shape),
        "softmax_lse": None,
        "s_dmask": None,
    }
    return arguments, np.split(q.values(), np.cumsum(queries)[:-1]), sequences


@pytest.mark.parametrize(("dtype", "layout"), [("float16", "rows"), ("bfloat16", "any")])
@pytest.mark.parametrize("is_paged", [True, False])
@pytest.mark.parametrize("causal", [True, False])
def test_the_fused_kernel_takes_packed_sequences(dtype, layout, is_paged, causal):
    case = Case("flash_attn_varlen_func", ASCEND, dtype, (is_paged, causal), layout)
    call = varlen_call(case, (5, 1, 33), (5, 300, 129), is_paged, causal, layout == "rows")
    assert_attends(case, *call)


@pytest.mark.parametrize(("dtype", "layout"), [("float16", "any"), ("bfloat16", "rows")])
@pytest.mark.parametrize(("queries", "block_size"), [(1, 128), (1, 16), (1, 0), (3, 128), (3, 0)])
def test_the_fused_kernel_takes_a_batch_over_a_cache(dtype, layout, queries, block_size):
    case = Case("flash_attn_with_kvcache", ASCEND, dtype, (queries, block_size), layout)
    lengths = (3, 200, 128)
    if block_size:
        caches, table, sequences = paged(case, lengths, block_size)
    else:
        caches, table = [case.input((4, 210, KEY_HEADS, HEAD_SIZE)) for _ in range(2)], None
        sequences = [[x.values()[b, :n] for x in caches] for b, n in enumerate(lengths)]
    q = case.input((len(lengths), queries, HEADS, HEAD_SIZE))
    arguments = {
        "q": q,
        "k_cache": caches[0],
        "v_cache": caches[1],
        **dict.fromkeys(("k", "v", "rotary_cos", "rotary_sin")),
        "cache_seqlens": case.tensor(lengths, "int32", host=layout == "rows"),
        "cache_batch_idx": None,
        "cache_leftpad": None,
        "block_table": table,
        "alibi_slopes": None,
        "softmax_scale": None,
        "causal": True,
        "window_size": (-1, -1),
        "softcap": 0.0,
        "rotary_interleaved": False,
        "num_splits": 0,
        "return_softmax_lse": False,
        "out": case.output(q.shape),
        "softmax_lse": None,
    }
    assert_attends(case, arguments, q.values(), sequences)


def test_causal_prefill_builds_no_mask_after_the_first(standin):
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    call = varlen_call(case, (3,), (9,), is_paged=False)
    assert_attends(case, *call)
    with standin.no_leaks(), standin.counting() as change:
        assert_attends(case, *call)
    launched = {name for name in +change if name.startswith("aclnn")}
    assert launched == {f"{FUSED}GetWorkspaceSize", FUSED}


def test_lengths_on_the_device_wait_for_the_call_s_stream_alone(standin):
    """Another stream may be in a collective that is waiting for this thread."""
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    upload = Upload(varlen_call(case, (2,), (9,), on_host=False)[0], ASCEND)
    with standin.counting() as change:
        infini.ops.flash_attn_varlen_func(**upload.arguments, implementation_index=0)
    assert change["aclrtSynchronizeStream"] == 2
    assert change["aclrtSynchronizeDevice"] == 0


@pytest.mark.parametrize("code", REFUSALS)
def test_a_call_that_the_first_phase_refuses_goes_to_the_next_slot(standin, code):
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    # BSND cannot take blocks of this size either.
    call = varlen_call(case, (2,), (9,), causal=False, block_size=16)
    with standin.failing(f"{FUSED}GetWorkspaceSize", code):
        assert_attends(case, *call, slot=None)
    with (
        standin.failing(f"{FUSED}GetWorkspaceSize", code),
        pytest.raises(NotImplementedError, match=f"slot 0 is refused by CANN: {FUSED}.*{code}"),
    ):
        case.run(call[0], 0)


@pytest.mark.parametrize(("dtype", "layout"), [("float16", "rows"), ("bfloat16", "any")])
@pytest.mark.parametrize("is_paged", [True, False])
@pytest.mark.parametrize("causal", [True, False])
def test_sequences_refused_together_are_fused_one_by_one(standin, dtype, layout, is_paged, causal):
    case = Case("flash_attn_varlen_func", ASCEND, dtype, (is_paged, causal), layout)
    call = varlen_call(case, (5, 1, 33), (5, 300, 129), is_paged, causal)
    with standin.failing(f"{FUSED}GetWorkspaceSize", REFUSALS[1]), standin.counting() as change:
        assert_attends(case, *call)
    assert change[FUSED] == 3


def test_a_refusal_after_a_write_is_an_error(standin):
    """The next slot would add to the residual a second time."""
    case, arguments = plain_call("fused_add_rms_norm", ASCEND, "float16")
    upload = Upload(arguments | {"weight": case.input((8,), "float32")}, ASCEND)
    with (
        standin.failing("aclnnRmsNormGetWorkspaceSize", REFUSALS[0]),
        pytest.raises(RuntimeError, match="aclnnRmsNormGetWorkspaceSize failed") as caught,
    ):
        infini.ops.fused_add_rms_norm(**upload.arguments, implementation_index=1)
    assert not isinstance(caught.value, NotImplementedError)


@pytest.mark.parametrize("phase", [f"{FUSED}GetWorkspaceSize", FUSED])
def test_a_vendor_failure_is_ours_and_leaks_nothing(standin, phase):
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    arguments = varlen_call(case, (2,), (9,), causal=False)[0]
    case.run(arguments)
    with (
        standin.no_leaks(),
        standin.failing(phase, RUNTIME_FAILURE),
        pytest.raises(RuntimeError, match=f"{phase} failed with code {RUNTIME_FAILURE}"),
    ):
        case.run(arguments)


def test_no_operator_leaks(standin):
    calls = [plain_call(operator, ASCEND) for operator in PLAIN_CALLS]
    for checking in (contextlib.nullcontext(), standin.no_leaks()):
        with checking:
            for case, arguments in calls:
                case.run(arguments)


def test_bad_lengths_on_the_device_are_named():
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    arguments = varlen_call(case, (2,), (9,), on_host=False)[0]
    arguments["cu_seqlens_k"][1] = arguments["max_seqlen_k"] = 3 * BLOCK
    with pytest.raises(ValueError, match="block_table must have room"):
        case.run(arguments)


def test_a_block_out_of_range_counts_as_the_nearest():
    case = Case("flash_attn_varlen_func", ASCEND, "float16")
    arguments, *expected = varlen_call(case, (2,), (2 * BLOCK,), causal=False)
    table = arguments["block_table"]
    table[...] = np.where(table.values() > 0, 2**31 - 1, -5)
    assert_attends(case, arguments, *expected)


def test_fp8_caches_are_declined():
    case, arguments = plain_call("reshape_and_cache_flash", ASCEND)
    for name in ("key_cache", "value_cache"):
        arguments[name] = case.in_place(arguments[name].shape, "uint8")
    with pytest.raises(NotImplementedError, match="slot 0 cannot write fp8"):
        case.run(arguments | {"kv_cache_dtype": "fp8"})
