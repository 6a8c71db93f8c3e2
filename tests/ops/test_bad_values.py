"""The faults peculiar to each operator, as changes to its plain call."""

from dataclasses import replace

import numpy as np
import pytest
from support.plain_calls import plain_call
from support.refusals import assert_refused, like

VARLEN = "flash_attn_varlen_func"
KVCACHE = "flash_attn_with_kvcache"
SAMPLING = "top_k_top_p_sampling_from_logits"
CACHE_WRITE = "reshape_and_cache_flash"
SDPA = "scaled_dot_product_attention"
SCALED_MM = "cutlass_scaled_mm"
PAGED = "paged_attention"
ALIGN = "moe_align_block_size"
EXPERTS = "expert_linear"
CONV = "causal_conv1d"
DELTA = "gated_delta_rule"
GROUPS = "select_key_groups"


def ints(*values):
    """Replaces the values of an index tensor."""
    return lambda case, old: case.tensor(values, old.dtype if old else "int32", host=True)


def reals(*values):
    return lambda case, _: case.tensor(values, "float32", host=True)


def shaped(*shape):
    return lambda case, old: like(case, old, shape)


def typed(dtype):
    return lambda case, old: like(case, old, dtype=dtype)


def members(*shapes):
    return lambda case, _: [case.input(shape) for shape in shapes]


def paged_kvcache(*table):
    return {"block_table": ints(*table), "cache_batch_idx": None, "cache_leftpad": None}


def paged_varlen(*table):
    return {"block_table": ints(*table), "k": shaped(3, 2, 2, 16), "v": shaped(3, 2, 2, 16)}


# Each holds changes to the plain call. The message must name one of the changed arguments.
BAD_VALUES = [
    ("add", {"other": shaped(2, 8)}),
    ("add", {"out": shaped(1, 8)}),
    ("cast", {"out": shaped(8, 3)}),
    ("embedding", {"padding_idx": 5}),
    ("embedding", {"padding_idx": -6}),
    ("embedding", {"max_norm": -1.0}),
    ("embedding", {"max_norm": np.nan}),
    ("embedding", {"norm_type": np.nan, "max_norm": 1.0}),
    ("gemm", {"b": shaped(2, 7, 4)}),
    ("gemm", {"b": shaped(3, 8, 4)}),
    ("gemm", {"a": shaped(8)}),
    ("gemm", {"c": shaped(2, 4)}),
    ("gemm", {"y": shaped(3, 4)}),
    ("linear", {"input": shaped()}),
    ("linear", {"out": shaped(2, 4)}),
    ("rms_norm", {"eps": -1.0}),
    ("rms_norm", {"eps": np.nan}),
    ("rms_norm", {"input": shaped(), "out": shaped()}),
    ("fused_add_rms_norm", {"epsilon": -1.0}),
    ("silu_and_mul", {"input": shaped(3, 17)}),
    ("silu_and_mul", {"input": shaped(), "out": shaped()}),
    ("rotary_embedding", {"head_size": 0}),
    ("rotary_embedding", {"head_size": -16}),
    ("rotary_embedding", {"head_size": 32}),
    ("rotary_embedding", {"rope_dim_offset": 1}),
    ("rotary_embedding", {"rope_dim_offset": -1}),
    ("rotary_embedding", {"rope_dim_offset": 2**63 - 1}),
    ("rotary_embedding", {"cos_sin_cache": shaped(5, 7)}),
    ("rotary_embedding", {"cos_sin_cache": shaped(5, 18)}),
    ("rotary_embedding", {"key": shaped(3, 3, 16)}),
    ("rotary_embedding", {"key": shaped(2, 2, 16)}),
    ("rotate_and_cache", {"cos_sin_cache": shaped(5, 18)}),
    ("rotate_and_cache", {"key": shaped(3, 3, 16)}),
    ("rotate_and_cache", {"slot_mapping": shaped(4)}),
    (CACHE_WRITE, {"kv_cache_dtype": "int4"}),
    (CACHE_WRITE, {"slot_mapping": shaped(4)}),
    (CACHE_WRITE, {"value_cache": shaped(1, 4, 2, 16)}),
    (VARLEN, {"k": shaped(5, 3, 16), "v": shaped(5, 3, 16)}),
    (VARLEN, {"k": shaped(5, 0, 16), "v": shaped(5, 0, 16)}),
    (VARLEN, {"cu_seqlens_q": shaped(0), "cu_seqlens_k": shaped(0)}),
    (VARLEN, {"alibi_slopes": shaped(3, 4)}),
    (VARLEN, {"max_seqlen_q": -1}),
    (VARLEN, {"dropout_p": -0.1}),
    (VARLEN, {"dropout_p": 1.0}),
    (VARLEN, {"softmax_scale": np.nan}),
    (VARLEN, {"softcap": np.nan}),
    (VARLEN, {"window_size": (1,)}),
    (VARLEN, {"window_size": (-2, 0)}),
    (VARLEN, {"return_attn_probs": False}),
    (VARLEN, {"softmax_lse": None}),
    (VARLEN, paged_varlen([0, 1])),
    (KVCACHE, {"v": None}),
    (KVCACHE, {"rotary_sin": None}),
    (KVCACHE, {"k": None, "v": None}),
    (KVCACHE, {"rotary_cos": shaped(5, 9), "rotary_sin": shaped(5, 9)}),
    (KVCACHE, {"cache_seqlens": -1}),
    (KVCACHE, {"cache_seqlens": 4}),
    (KVCACHE, {"cache_seqlens": 2**63 - 1}),
    (KVCACHE, {"cache_seqlens": None}),
    (
        KVCACHE,
        {"cache_batch_idx": None} | dict.fromkeys(("k_cache", "v_cache"), shaped(1, 5, 2, 16)),
    ),
    (KVCACHE, {"num_splits": -1}),
    (KVCACHE, {"return_softmax_lse": False}),
    (KVCACHE, {"softmax_lse": None}),
    ("argmax", {"dim": 2}),
    ("argmax", {"dim": -3}),
    ("argmax", {"input": shaped(3, 0)}),
    ("argmax", {"out": shaped(3, 1)}),
    (SAMPLING, {"filter_apply_order": "top_p_first"}),
    (SAMPLING, {"offset": -1}),
    (SAMPLING, {"logits": shaped(3, 0)}),
    (SAMPLING, {"indices": None, "top_k": shaped(2)}),
    ("sample", {"logits": shaped(3, 0)}),
    ("sample", {"temperature": reals(1, -0.5, 1)}),
    ("sample", {"temperature": reals(np.inf)}),
    ("sample", {"temperature": reals(1, 1)}),
    ("sample", {"temperature": lambda case, _: case.tensor([np.nan], host=True)}),
    ("sample", {"top_p": reals(1.5)}),
    ("sample", {"top_p": reals(np.nan)}),
    ("sample", {"min_p": reals(-0.1)}),
    ("sample", {"repetition_penalty": reals(0)}),
    ("sample", {"presence_penalty": reals(np.nan)}),
    ("sample", {"frequency_penalty": reals(-np.inf)}),
    ("sample", {"prompt_length": ints(-1)}),
    ("sample", {"history": None}),
    ("sample", {"history": shaped(2, 4)}),
    ("sample", {"history": ints([0], [8], [0])}),
    ("sample", {"history": lambda case, _: case.tensor([[0], [0], [2**32]], "int64", host=True)}),
    ("sample", {"bias": None}),
    ("sample", {"bias": reals([0, 0], [0, np.inf], [0, 0])}),
    ("sample", {"bias_tokens": ints([0, 1], [0, 1], [0, 8])}),
    ("sample", {"mask": shaped(3, 2)}),
    ("sample", {"top_logprobs": None}),
    ("sample", {"top_tokens": shaped(3, 9), "top_logprobs": shaped(3, 9)}),
    ("pack_weight", {"format": "int7"}),
    ("pack_weight", {"format": "int8", "packed": lambda _, old: old}),
    ("pack_weight", {"packed": lambda _, old: replace(old, offset=old.offset + 2)}),
    ("pack_weight", {"packed": lambda _, old: replace(old, strides=(old.strides[0] + 4, 1))}),
    ("packed_linear", {"format": "Float32"}),
    ("packed_linear", {"packed": shaped(2, 32)}),
    ("packed_linear", {"out": shaped(2, 4)}),
    ("packed_linear", {"bias": shaped(5)}),
    ("packed_embedding", {"out": shaped(3, 33)}),
    ("packed_embedding", {"out": shaped(2, 8)}),
    (PAGED, {"k_cache": shaped(3, 0, 2, 16), "v_cache": shaped(3, 0, 2, 8)}),
    (PAGED, {"k_cache": shaped(3, 4, 3, 16), "v_cache": shaped(3, 4, 3, 8)}),
    (PAGED, {"v_cache": shaped(1, 4, 2, 8)}),
    (PAGED, {"out": shaped(3, 4, 16)}),
    (PAGED, {"block_table": shaped(3, 2)}),
    (PAGED, {"key_bounds": shaped(2)}),
    (PAGED, {"scale": np.nan}),
    (PAGED, {"window": 0}),
    (PAGED, {"softcap": -1.0}),
    (PAGED, {"softcap": np.inf}),
    (PAGED, {"kv_cache_dtype": "int8"}),
    (PAGED, {"v_scale": shaped(3)}),
    (
        PAGED,
        {
            "kv_cache_dtype": "fp8",
            "k_cache": typed("uint8"),
            "v_cache": typed("uint8"),
            "v_scale": None,
        },
    ),
    (PAGED, {"max_queries": -1}),
    (PAGED, {"max_keys": -1}),
    ("mul", {"other": shaped(2, 8)}),
    ("gelu", {"approximate": "fast"}),
    ("cat", {"tensors": members()}),
    ("cat", {"tensors": members((3, 8), (2, 3))}),
    ("cat", {"tensors": members((3, 8), (3,))}),
    ("cat", {"tensors": members((3, 8), (3, 4)), "out": shaped(3, 11)}),
    ("cat", {"tensors": members((), ()), "out": shaped()}),
    ("cat", {"dim": 2}),
    ("cat", {"dim": -3}),
    ("fill", {"value": lambda case, _: case.tensor([1, 2])}),
    ("tril", {"input": shaped(8), "out": shaped(8)}),
    ("triu", {"input": shaped(), "out": shaped()}),
    ("matmul", {"input": shaped()}),
    ("matmul", {"other": shaped(7, 4)}),
    ("matmul", {"other": shaped(3, 8, 4)}),
    ("matmul", {"out": shaped(3, 4)}),
    (SCALED_MM, {"b": shaped(15, 16)}),
    (SCALED_MM, {"scale_a": shaped(3)}),
    (SCALED_MM, {"scale_b": shaped(16, 1)}),
    ("add_rms_norm", {"eps": -1.0}),
    ("layer_norm", {"eps": np.nan}),
    ("layer_norm", {"input": shaped(), "out": shaped()}),
    ("gelu_and_mul", {"input": shaped(3, 17)}),
    ("gelu_and_mul", {"approximate": ""}),
    ("swiglu", {"gate": shaped(1, 8)}),
    ("softmax", {"dim": 2}),
    ("softmax", {"dim": -3}),
    ("scaled_softmax", {"scale": np.inf}),
    ("scaled_softmax", {"scale": 1e39}),
    ("scaled_softmax", {"scale": np.nan}),
    ("causal_softmax", {"input": shaped(8), "out": shaped(8)}),
    ("reshape_and_cache", {"kv_cache_dtype": "int4"}),
    ("reshape_and_cache", {"key_cache": shaped(2, 2, 2, 4, 4)}),
    ("reshape_and_cache", {"value_cache": shaped(2, 2, 4, 16)}),
    (SDPA, {"enable_gqa": False}),
    (SDPA, {"key": shaped(2, 3, 5, 16), "value": shaped(2, 3, 5, 8)}),
    (SDPA, {"key": shaped(3, 2, 5, 16)}),
    (SDPA, {"value": shaped(2, 2, 4, 8)}),
    (SDPA, {"query": shaped(16)}),
    (SDPA, {"attn_mask": shaped(2, 3, 5)}),
    (SDPA, {"dropout_p": 1.0}),
    (SDPA, {"scale": np.inf}),
    ("topk_softmax", {"topk_weights": shaped(3, 9)}),
    ("topk_sigmoid", {"routed_scaling_factor": np.nan}),
    ("grouped_topk", {"num_expert_group": 0}),
    ("grouped_topk", {"num_expert_group": 3}),
    ("grouped_topk", {"num_expert_group": 8}),
    ("grouped_topk", {"topk_group": 0}),
    ("grouped_topk", {"topk_group": 5}),
    ("grouped_topk", {"topk": 5}),
    ("grouped_topk", {"scoring_func": 2}),
    (ALIGN, {"topk_ids": lambda _, old: replace(old, shape=(2**63 - 1, 1), strides=(0, 0))}),
    (ALIGN, {"num_experts": 0}),
    (ALIGN, {"num_experts": 2**20 + 1}),
    (ALIGN, {"block_size": 0}),
    (ALIGN, {"block_size": 2**63 - 1}),
    (ALIGN, {"sorted_token_ids": shaped(9)}),
    (ALIGN, {"experts_ids": shaped(4)}),
    ("moe_sum", {"topk_ids": None}),
    *(("moe_wna16_gemm", {name: 0}) for name in ("bit", "top_k", "block_size_m", "block_size_k")),
    ("moe_wna16_gemm", {"b_scales": shaped(2, 6, 3)}),
    ("moe_wna16_gemm", {"b_qzeros": shaped(2, 6, 2)}),
    ("moe_wna16_gemm", {"topk_weights": shaped(5)}),
    ("select_columns", {"sources": shaped(0, 4)}),
    (EXPERTS, {"format": "int7"}),
    (EXPERTS, {"format": "int8", "packed": lambda _, old: old}),
    (
        EXPERTS,
        {"packed": lambda _, old: replace(old, shape=old.shape[1:], strides=old.strides[1:])},
    ),
    (EXPERTS, {"packed": lambda _, old: replace(old, strides=(0, *old.strides[1:]))}),
    (EXPERTS, {"input": shaped(3, 3, 8)}),
    (EXPERTS, {"expert_ids": shaped(2, 2)}),
    (EXPERTS, {"bias": shaped(2, 4)}),
    (EXPERTS, {"weights": None, "out": shaped(3, 4)}),
    (EXPERTS, {"out": shaped(3, 2, 4)}),
    (CONV, {"weight": shaped(7, 3)}),
    (CONV, {"weight": shaped(8, 0)}),
    (CONV, {"dilation": 0}),
    (CONV, {"dilation": 1}),
    (CONV, {"dilation": 2**63 - 1}),
    (CONV, {"activation": "gelu"}),
    (CONV, {"bounds": shaped(1), "read_slots": shaped(0)}),
    (CONV, {"state": shaped(3, 8, 4)}),
    (DELTA, {"q": shaped(3, 3, 16), "k": shaped(3, 3, 16)}),
    (DELTA, {"q": shaped(3, 0, 16), "k": shaped(3, 0, 16)}),
    (DELTA, {"v": shaped(2, 4, 8)}),
    (DELTA, {"state": shaped(3, 4, 8, 16)}),
    (DELTA, {"write_slots": shaped(2)}),
    ("clamped_swiglu", {"input": shaped(3, 17)}),
    ("clamped_swiglu", {"alpha": np.inf}),
    ("clamped_swiglu", {"limit": -1.0}),
    ("clamped_swiglu", {"limit": np.nan}),
    ("signed_root_gate", {"key": shaped(3, 1, 8)}),
    ("signed_root_gate", {"value": shaped(3, 2, 8)}),
    (GROUPS, {"group_size": 0}),
    (GROUPS, {"group_size": 2**20 + 1}),
    (GROUPS, {"k_cache": shaped(5, 0, 8)}),
    (GROUPS, {"k_cache": lambda _, old: replace(old, shape=(2**29, 4, 8), strides=(0, 8, 1))}),
    (GROUPS, {"out_table": shaped(3, 0)}),
    (GROUPS, {"out_table": shaped(2, 5)}),
]

BAD_TYPES = [
    ("add", {"other": typed("float16")}),
    ("embedding", {"out": typed("float16")}),
    ("gemm", {"b": typed("bfloat16")}),
    ("linear", {"input": typed("float16"), "out": typed("float16")}),
    ("linear", {"weight": typed("float16"), "bias": typed("bfloat16")}),
    (PAGED, {"v_cache": typed("float16")}),
    (PAGED, {"out": typed("float16")}),
    (PAGED, {"sinks": typed("float16")}),
    (PAGED, {"k_cache": typed("uint8"), "v_cache": typed("uint8")}),
    (PAGED, {"kv_cache_dtype": "fp8", "k_cache": typed("float32")}),
    ("rms_norm", {"out": typed("bfloat16")}),
    ("fused_add_rms_norm", {"residual": typed("bfloat16")}),
    ("rotary_embedding", {"key": typed("float16")}),
    (CACHE_WRITE, {"kv_cache_dtype": "fp8", "key_cache": typed("float32")}),
    (CACHE_WRITE, {"key_cache": typed("uint8"), "value_cache": typed("uint8")}),
    (VARLEN, {"cu_seqlens_q": typed("int64")}),
    (VARLEN, {"v": typed("float16")}),
    (KVCACHE, {"softmax_lse": typed("float16")}),
    ("argmax", {"out": typed("int32")}),
    ("cat", {"out": typed("float16")}),
    ("matmul", {"other": typed("float16")}),
    (SCALED_MM, {"a": typed("uint8")}),
    (SCALED_MM, {"out_dtype": "int32"}),
    (SCALED_MM, {"out": typed("bfloat16")}),
    ("softmax", {"dtype": "int32", "out": typed("int32")}),
    ("softmax", {"dtype": "float16", "out": typed("float32")}),
    (SDPA, {"value": typed("float16")}),
    ("topk_softmax", {"bias": typed("float16")}),
    ("grouped_topk", {"topk_indices": typed("int64")}),
    (EXPERTS, {"expert_ids": typed("int64")}),
    (EXPERTS, {"weights": typed("float16")}),
    (CONV, {"state": typed("float16")}),
    (CONV, {"out": typed("float16")}),
    (DELTA, {"state": typed("bfloat16")}),
    (DELTA, {"a": typed("bfloat16")}),
    (DELTA, {"read_slots": typed("int64")}),
    ("clamped_swiglu", {"out": typed("float16")}),
    ("signed_root_gate", {"value": typed("float16")}),
    (GROUPS, {"out_table": typed("int64")}),
]

# The bad index comes last, so that a kernel which checked as it went would have written.
BAD_INDICES = [
    ("embedding", {"input": ints(0, 1, 5)}),
    ("embedding", {"input": ints(0, 1, -1)}),
    ("embedding", {"input": ints(0, 1, 2**32)}),
    ("embedding", {"input": ints(0, 1, 5), "max_norm": 0.1}),
    ("rotary_embedding", {"positions": ints(0, 1, 5)}),
    ("rotary_embedding", {"positions": ints(0, 1, -1)}),
    ("rotate_and_cache", {"positions": ints(0, 1, 5)}),
    ("rotate_and_cache", {"slot_mapping": ints(0, 1, 8)}),
    (CACHE_WRITE, {"slot_mapping": ints(0, 1, 8)}),
    (CACHE_WRITE, {"slot_mapping": ints(0, 1, 2**63 - 1)}),
    (VARLEN, {"cu_seqlens_q": ints(0, 2, 4)}),
    (VARLEN, {"cu_seqlens_q": ints(-1, 1, 3)}),
    (VARLEN, {"cu_seqlens_k": ints(0, 3, 2)}),
    (VARLEN, {"cu_seqlens_k": ints(0, 3, 6)}),
    (VARLEN, {"max_seqlen_q": 1}),
    (VARLEN, {"max_seqlen_k": 2}),
    (VARLEN, paged_varlen([0, 0], [1, 3])),
    (VARLEN, paged_varlen([0, 0], [1, -1])),
    (VARLEN, paged_varlen([0], [1]) | {"cu_seqlens_k": ints(0, 2, 5)}),
    (KVCACHE, {"cache_seqlens": ints(1, 4)}),
    (KVCACHE, {"cache_seqlens": ints(1, -1)}),
    (KVCACHE, {"cache_seqlens": ints(1, 2**31 - 1)}),
    (KVCACHE, {"cache_batch_idx": ints(0, 3)}),
    (KVCACHE, {"cache_batch_idx": ints(0, -1)}),
    (KVCACHE, {"cache_leftpad": ints(0, -1)}),
    (KVCACHE, {"cache_leftpad": ints(0, 6)}),
    (KVCACHE, {"rotary_cos": shaped(4, 8), "rotary_sin": shaped(4, 8)}),
    (KVCACHE, paged_kvcache([0], [3])),
    (KVCACHE, paged_kvcache([0], [-1])),
    ("packed_embedding", {"input": ints(0, 1, 16)}),
    ("packed_embedding", {"input": ints(0, 1, -1)}),
    (PAGED, {"query_bounds": ints(0, 1, 2)}),
    (PAGED, {"query_bounds": ints(1, 1, 3)}),
    (PAGED, {"query_bounds": ints(0, 4, 3), "max_queries": None}),
    (PAGED, {"key_counts": ints(2, -1)}),
    (PAGED, {"key_counts": ints(2, 9), "max_keys": None, "key_bounds": None}),
    (PAGED, {"key_bounds": ints(0, 2, 8)}),
    (PAGED, {"max_queries": 1}),
    (PAGED, {"max_keys": 4}),
    (PAGED, {"block_table": ints([0, 0], [1, 3])}),
    (PAGED, {"block_table": ints([0, 0], [-1, 2])}),
    ("reshape_and_cache", {"slot_mapping": ints(0, 1, 8)}),
    (ALIGN, {"topk_ids": ints([0, 1], [2, 3], [0, 4])}),
    (ALIGN, {"topk_ids": ints([0, 1], [2, 3], [0, -2])}),
    (ALIGN, {"expert_map": ints(0, 1, 2, 4)}),
    ("moe_sum", {"topk_ids": ints([0, 1], [2, 3], [0, 4])}),
    ("moe_wna16_gemm", {"expert_ids": ints(1, 2)}),
    ("moe_wna16_gemm", {"num_tokens_post_pad": ints(7)}),
    ("moe_wna16_gemm", {"sorted_token_ids": ints(0, 1, 2, 3, 4, -1)}),
    (EXPERTS, {"expert_ids": ints([0, 1], [2, -7], [0, 3])}),
    *(
        (operator, changes)
        for operator in (CONV, DELTA)
        for changes in (
            {"bounds": ints(1, 1, 3)},
            {"bounds": ints(0, 4, 3)},
            {"bounds": ints(0, 1, 2)},
            {"read_slots": ints(0, 3)},
            {"write_slots": ints(0, 1, 3)},
            {"write_slots": ints(0, 1, 1)},
            {"write_slots": ints(2, -1, -1)},
            {"read_slots": ints(2, 2)},
        )
    ),
    (GROUPS, {"sequences": ints(0, 1, 2)}),
    (GROUPS, {"sequences": ints(0, 1, -1)}),
    (GROUPS, {"positions": ints(0, 1, 24)}),
    (GROUPS, {"positions": ints(0, 1, -2)}),
    (GROUPS, {"block_table": ints([1, 0, 5], [2, 3, 0])}),
    (GROUPS, {"block_table": ints([1, 0, 4], [2, -1, 0]), "positions": ints(0, 8, 0)}),
    (SAMPLING, {"indices": ints(0, 3)}),
    (SAMPLING, {"indices": ints(0, -1)}),
    (SAMPLING, {"logits": lambda case, _: case.tensor([[0, 0], [0, 0], [0, np.nan]])}),
]


def each_of(table):
    ids = [f"{operator}-{'-'.join(changes)}-" for operator, changes in table]
    return pytest.mark.parametrize(("operator", "changes"), table, ids=ids)


def assert_changes_refused(device, operator, changes, error):
    case, arguments = plain_call(operator, device)
    for name, change in changes.items():
        if change is None:
            del arguments[name]
        else:
            arguments[name] = change(case, arguments.get(name)) if callable(change) else change
    assert_refused(case, arguments, error, *changes)


@each_of(BAD_VALUES)
def test_bad_shape_or_attribute(device, operator, changes):
    assert_changes_refused(device, operator, changes, ValueError)


@each_of(BAD_TYPES)
def test_dtypes_that_do_not_go_together(device, operator, changes):
    assert_changes_refused(device, operator, changes, TypeError)


@each_of(BAD_INDICES)
def test_bad_index_in_a_cpu_tensor(operator, changes):
    assert_changes_refused("cpu", operator, changes, ValueError)


@pytest.mark.parametrize("strides", [(0, 2, 1), (2, 0, 1), (2, 1, 0), (0, 3, 0), (3, 0, 0)])
def test_a_bad_index_is_found_in_a_huge_broadcast_tensor(strides):
    case, _ = plain_call("embedding", "cpu")
    shape = tuple(2 if stride else 2**24 for stride in strides)
    indices = replace(case.tensor([0, 1, 2, 5], "int64"), shape=shape, strides=strides)
    arguments = {"input": indices, "weight": case.input((5, 0)), "out": case.output((0,))}
    arguments["out"] = replace(arguments["out"], shape=(*shape, 0), strides=(0,) * 4)
    first = np.ravel_multi_index([min(stride, 1) for stride in strides], shape)
    assert_refused(case, arguments, ValueError, f"element {first} is 5")


@pytest.mark.parametrize("alpha", [0.5, np.nan, np.inf])
def test_integers_need_a_whole_alpha(device, alpha):
    case, arguments = plain_call("add", device, "int32")
    assert_refused(case, arguments | {"alpha": alpha}, ValueError, "alpha")


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int8", 128), ("uint8", -1), ("int64", 2**63), ("int32", np.nan), ("uint64", 2.0**64)],
)
def test_fill_needs_a_value_that_fits_an_integer_dtype(device, dtype, value):
    case, arguments = plain_call("fill", device, dtype)
    assert_refused(case, arguments | {"value": value}, ValueError, "value")
