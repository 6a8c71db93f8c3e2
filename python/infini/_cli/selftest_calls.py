"""One valid call of each operator, for `infini selftest` and for the conformance suite.

Each takes a maker of tensors `c`, a number of rows `n` (3 or more) and a width `w` (a multiple of
8), and gives the arguments in the order of the signature.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Shape = tuple[int, ...]
Arguments = dict[str, Any]


class Maker(Protocol):
    """Tensors have `dtype` unless a call names another."""

    dtype: str

    def input(self, shape: Shape, dtype: str | None = None) -> Any: ...
    def in_place(self, shape: Shape, dtype: str | None = None) -> Any: ...
    def output(self, shape: Shape, dtype: str | None = None) -> Any: ...
    def tensor(self, values: ArrayLike, dtype: str | None = None, *, host: bool = False) -> Any: ...
    def packed(self, weight: Any, format: str) -> Any: ...
    def packed_experts(self, weights: list[Any], format: str) -> Any: ...
    def packed_output(self, shape: Shape, format: str) -> Any: ...


Call = Callable[[Maker, int, int], Arguments]

_SCORE_OPTIONS = {"softmax_scale": None, "causal": True, "window_size": (-1, -1), "softcap": 0.0}


def _alike(*inputs: str, **attributes: object) -> Call:
    """Inputs and an output that are all `[n, w]`."""
    return lambda c, n, w: {
        **{name: c.input((n, w)) for name in inputs},
        **attributes,
        "out": c.output((n, w)),
    }


def _cache_write(c: Maker, n: int, w: int) -> Arguments:
    return {"key": c.input((n, 2, 2 * w)), "value": c.input((n, 2, 2 * w))}


def _slots(c: Maker, n: int) -> Arguments:
    """For a cache with `n - 1` blocks of 4."""
    return {
        "slot_mapping": c.tensor([4 * n - 5, *range(0, 2 * n - 2, 2)], "int64"),
        "k_scale": c.tensor([1, 1], "float32"),
        "v_scale": c.tensor([1, 1], "float32"),
        "kv_cache_dtype": "auto",
    }


def _on_int4_levels(rows: int, columns: int) -> NDArray[np.float64]:
    """Each group has the lowest level, so that every platform's int4 holds these exactly."""
    row, column = np.indices((rows, columns))
    levels = np.where(column % 32 == 0, -8, (7 * row + 3 * column) % 15 - 7)
    return np.asarray(levels * 0.5 ** (row % 3), np.float64)


def _own_format(c: Maker) -> str:
    """A vendor's product may take only weights in the dtype of its input."""
    return c.dtype if c.dtype in ("float32", "bfloat16") else "float16"


def _two_sequences(c: Maker, n: int) -> Arguments:
    """For three slots. The first starts from zeros, and the second writes where it read."""
    return {
        "bounds": c.tensor([0, 1, n], "int32", host=True),
        "read_slots": c.tensor([-1, 2], "int32"),
        "write_slots": c.tensor([1, *[-1] * (n - 2), 2], "int32"),
    }


def _small_integers(*shape: int) -> NDArray[np.int64]:
    """Sums of their products are exact, so every platform ranks those alike."""
    return np.random.default_rng(shape).integers(-3, 4, shape)


def _router(bias: str, indices: str, **attributes: object) -> Call:
    return lambda c, n, w: {
        "gating_output": c.input((n, w)),
        bias: c.input((w,), "float32"),
        "is_padding": c.tensor(np.arange(n) == 1, "bool"),
        "renormalize": True,
        **attributes,
        "topk_weights": c.output((n, 2), "float32"),
        indices: c.output((n, 2), "int32"),
        "token_expert_indices": c.output((n, 2), "int32"),
    }


CALLS: dict[str, Call] = {
    "add": _alike("input", "other", alpha=1),
    "mul": _alike("input", "other"),
    "abs": _alike("input"),
    "relu": _alike("input"),
    "sigmoid": _alike("input"),
    "silu": _alike("input"),
    "gelu": _alike("input", approximate="none"),
    "cast": _alike("input"),
    "copy": _alike("src", non_blocking=False),
    "embedding": lambda c, n, w: {
        "input": c.tensor(np.resize([4, 0, 2], n), "int64"),
        "weight": c.input((5, w)),
        "padding_idx": None,
        "max_norm": None,
        "norm_type": 2.0,
        "scale_grad_by_freq": False,
        "sparse": False,
        "out": c.output((n, w)),
    },
    "cat": lambda c, n, w: {
        "tensors": [c.input((n, w)), c.input((n, 3))],
        "dim": 1,
        "out": c.output((n, w + 3)),
    },
    "fill": _alike("input", value=1),
    "tril": _alike("input", diagonal=1),
    "triu": _alike("input", diagonal=1),
    "gemm": lambda c, n, w: {
        "a": c.input((2, n, w)),
        "b": c.input((2, w, w // 2)),
        "c": c.input((n, w // 2)),
        "y": c.output((2, n, w // 2)),
    },
    "linear": lambda c, n, w: {
        "input": c.input((n, w)),
        "weight": c.input((w // 2, w)),
        "bias": c.input((w // 2,)),
        "out": c.output((n, w // 2)),
    },
    "matmul": lambda c, n, w: {
        "input": c.input((2, n, w)),
        "other": c.input((w, w // 2)),
        "out": c.output((2, n, w // 2)),
    },
    "cutlass_scaled_mm": lambda c, n, w: {
        "a": c.input((n, 2 * w)),
        "b": c.input((2 * w, 16)),
        "scale_a": c.input((n, 1), "float32"),
        "scale_b": c.tensor(np.linspace(1e-4, 2e-4, 16)[None], "float32"),
        "bias": c.input((16,), "float16"),
        "out_dtype": "float16",
        "out": c.output((n, 16), "float16"),
    },
    "pack_weight": lambda c, n, w: {
        "weight": c.tensor(_on_int4_levels(17, w)),
        "format": "int4",
        "packed": c.packed_output((17, w), "int4"),
    },
    "packed_linear": lambda c, n, w: {
        "input": c.input((n, w)),
        "packed": c.packed(c.input((w // 2, w), "float32"), "float16"),
        "format": "float16",
        "bias": c.input((w // 2,)),
        "may_round": False,
        "out": c.output((n, w // 2)),
    },
    "packed_embedding": lambda c, n, w: {
        "input": c.tensor(np.resize([4, 0, 2], n), "int64"),
        "packed": c.packed(c.tensor(_on_int4_levels(5, w), "float32"), "int4"),
        "format": "int4",
        "out": c.output((n, w)),
    },
    "select_columns": lambda c, n, w: {
        "input": c.input((n, w)),
        "sources": c.tensor(np.resize([w - 1, 0, -1, 2, 5], (2, w // 2)), "int32"),
        "expert_ids": c.tensor(np.resize([1, 0, -1], (n, 2)), "int32"),
        "out": c.output((n, 2, w // 2)),
    },
    "rms_norm": lambda c, n, w: {
        "input": c.input((n, w)),
        "weight": c.input((w,)),
        "eps": 1e-6,
        "out": c.output((n, w)),
    },
    "fused_add_rms_norm": lambda c, n, w: {
        "input": c.in_place((n, w)),
        "residual": c.in_place((n, w)),
        "weight": c.input((w,)),
        "epsilon": 1e-6,
    },
    "add_rms_norm": lambda c, n, w: {
        "input": c.input((n, w)),
        "residual": c.input((n, w)),
        "weight": c.input((w,)),
        "eps": 1e-6,
        "out": c.output((n, w)),
        "residual_out": c.output((n, w)),
    },
    "layer_norm": lambda c, n, w: {
        "input": c.input((n, w)),
        "weight": c.input((w,)),
        "bias": c.input((w,)),
        "eps": 1e-5,
        "out": c.output((n, w)),
    },
    "silu_and_mul": lambda c, n, w: {"input": c.input((n, 2 * w)), "out": c.output((n, w))},
    "gelu_and_mul": lambda c, n, w: {
        "input": c.input((n, 2 * w)),
        "approximate": "tanh",
        "out": c.output((n, w)),
    },
    "swiglu": _alike("input", "gate"),
    "clamped_swiglu": lambda c, n, w: {
        "input": c.input((n, 2 * w)),
        "alpha": 1.702,
        "limit": 1.5,
        "out": c.output((n, w)),
    },
    "signed_root_gate": lambda c, n, w: {
        "query": c.input((n, 2, w)),
        "key": c.input((n, 2, w)),
        "value": c.input((n, w)),
        "out": c.output((n, 2, w)),
    },
    "softmax": _alike("input", dim=1, dtype=None),
    "scaled_softmax": _alike("input", scale=0.5),
    "causal_softmax": _alike("input"),
    "rotary_embedding": lambda c, n, w: {
        "positions": c.tensor(np.resize([4, 0, 2], n), "int64"),
        "query": c.in_place((n, 4, 2 * w)),
        "key": c.in_place((n, 2, 2 * w)),
        "cos_sin_cache": c.input((5, 2 * w)),
        "head_size": 2 * w,
        "is_neox": True,
    },
    "reshape_and_cache_flash": lambda c, n, w: {
        **_cache_write(c, n, w),
        **_slots(c, n),
        "key_cache": c.in_place((n - 1, 4, 2, 2 * w)),
        "value_cache": c.in_place((n - 1, 4, 2, 2 * w)),
    },
    "rotate_and_cache": lambda c, n, w: {
        "positions": c.tensor(np.resize([4, 0, 2], n), "int64"),
        "query": c.in_place((n, 4, 2 * w)),
        "key": c.in_place((n, 2, 2 * w)),
        "value": c.input((n, 2, 2 * w)),
        "cos_sin_cache": c.input((5, 2 * w)),
        "is_neox": True,
        "slot_mapping": _slots(c, n)["slot_mapping"],
        "key_cache": c.in_place((n - 1, 4, 2, 2 * w)),
        "value_cache": c.in_place((n - 1, 4, 2, 2 * w)),
    },
    "reshape_and_cache": lambda c, n, w: {
        **_cache_write(c, n, w),
        "key_cache": c.in_place((n - 1, 2, w // 4, 4, 8)),
        "value_cache": c.in_place((n - 1, 2, 2 * w, 4)),
        **_slots(c, n),
    },
    "flash_attn_varlen_func": lambda c, n, w: {
        "q": c.input((n, 4, 2 * w)),
        "k": c.input((n + 2, 2, 2 * w)),
        "v": c.input((n + 2, 2, 2 * w)),
        "cu_seqlens_q": c.tensor([0, 1, n], "int32", host=True),
        "cu_seqlens_k": c.tensor([0, 2, n + 2], "int32", host=True),
        "alibi_slopes": c.tensor(np.full(4, 0.5), "float32"),
        "max_seqlen_q": n - 1,
        "max_seqlen_k": n,
        "dropout_p": 0.0,
        **_SCORE_OPTIONS,
        "deterministic": False,
        "return_attn_probs": True,
        "out": c.output((n, 4, 2 * w)),
        "softmax_lse": c.output((4, n), "float32"),
        "s_dmask": c.output((0,)),
    },
    "flash_attn_with_kvcache": lambda c, n, w: {
        "q": c.input((2, 2, 4, 2 * w)),
        "k_cache": c.in_place((3, n + 2, 2, 2 * w)),
        "v_cache": c.in_place((3, n + 2, 2, 2 * w)),
        "k": c.input((2, 2, 2, 2 * w)),
        "v": c.input((2, 2, 2, 2 * w)),
        "rotary_cos": c.input((n + 2, w)),
        "rotary_sin": c.input((n + 2, w)),
        "cache_seqlens": c.tensor([1, n], "int32", host=True),
        "cache_batch_idx": c.tensor([2, 0], "int32"),
        "cache_leftpad": c.tensor([0, 1], "int32"),
        "alibi_slopes": c.tensor(np.full(4, 0.5), "float32"),
        **_SCORE_OPTIONS,
        "rotary_interleaved": True,
        "num_splits": 0,
        "return_softmax_lse": True,
        "out": c.output((2, 2, 4, 2 * w)),
        "softmax_lse": c.output((2, 4, 2), "float32"),
    },
    "paged_attention": lambda c, n, w: {
        "q": c.input((n, 4, 2 * w)),
        "k_cache": c.input((3, n + 1, 2, 2 * w)),
        "v_cache": c.input((3, n + 1, 2, w)),
        "query_bounds": c.tensor([0, 1, n], "int32", host=True),
        "key_counts": c.tensor([2, n + 2], "int32", host=True),
        "block_table": c.tensor([[1, 0], [2, 0]], "int32"),
        "scale": None,
        "window": n,
        "softcap": 5.0,
        "sinks": c.input((4,), "float32"),
        "kv_cache_dtype": "auto",
        "k_scale": c.tensor([1, 1], "float32"),
        "v_scale": c.tensor([1, 1], "float32"),
        "may_round": False,
        "key_bounds": c.tensor([0, 2, n + 4], "int32", host=True),
        "max_queries": n - 1,
        "max_keys": n + 2,
        "out": c.output((n, 4, w)),
    },
    "scaled_dot_product_attention": lambda c, n, w: {
        "query": c.input((2, 4, n, 2 * w)),
        "key": c.input((2, 2, n + 2, 2 * w)),
        "value": c.input((2, 2, n + 2, w)),
        "attn_mask": c.input((n, n + 2)),
        "dropout_p": 0.0,
        "is_causal": False,
        "scale": None,
        "enable_gqa": True,
        "out": c.output((2, 4, n, w)),
    },
    "select_key_groups": lambda c, n, w: {
        "q": c.tensor(_small_integers(n, 2, w)),
        "k_cache": c.tensor(_small_integers(5, 4, w)),
        "block_table": c.tensor([[1, 0, 4], [2, 3, 0]], "int32"),
        "sequences": c.tensor(np.arange(n) % 2, "int32"),
        "positions": c.tensor((22 + 7 * np.arange(n)) % 24, "int64"),
        "group_size": 2,
        "out_table": c.output((n, 5), "int32"),
        "out_counts": c.output((n,), "int32"),
    },
    "causal_conv1d": lambda c, n, w: {
        "input": c.input((n, w)),
        "weight": c.input((w, 3)),
        "bias": c.input((w,)),
        **_two_sequences(c, n),
        "dilation": 2,
        "activation": "silu",
        "state": c.in_place((3, 4, w), "float32"),
        "out": c.output((n, w)),
    },
    "gated_delta_rule": lambda c, n, w: {
        "q": c.input((n, 2, 16)),
        "k": c.input((n, 2, 16)),
        "v": c.input((n, 4, w)),
        "a": c.input((n, 4)),
        "b": c.input((n, 4)),
        "a_log": c.tensor([-3, -1, 0, 1]),
        "dt_bias": c.input((4,)),
        **_two_sequences(c, n),
        "state": c.in_place((3, 4, 16, w), "float32"),
        "out": c.output((n, 4, w)),
    },
    "argmax": lambda c, n, w: {
        "input": c.input((n, w)),
        "dim": 1,
        "keepdim": False,
        "out": c.output((n,), "int64"),
    },
    "top_k_top_p_sampling_from_logits": lambda c, n, w: {
        "logits": c.input((n, w)),
        "top_k": c.tensor([0, 3], "int32", host=True),
        "top_p": c.tensor([0.9, 1], "float32", host=True),
        "indices": c.tensor([2, 0], "int32"),
        "filter_apply_order": "joint",
        "deterministic": True,
        "check_nan": True,
        "seed": 1,
        "offset": 0,
        "out": c.output((2,), "int32"),
    },
    "sample": lambda c, n, w: {
        "logits": c.input((n, w)),
        "tokens": c.output((n,), "int32"),
        "temperature": c.tensor(np.resize([0.7, 0, 1], n), "float32", host=True),
        "top_k": c.tensor(np.resize([0, 1, 5], n), "int32", host=True),
        # Platforms draw different random numbers, so only one token is left to draw.
        "top_p": c.tensor(np.resize([1e-6, 1, 0], n), "float32", host=True),
        "min_p": c.tensor(np.resize([0.1, 0, 0.5], n), "float32", host=True),
        "seed": c.tensor(np.arange(n), "int64", host=True),
        "position": c.tensor([4], "int64", host=True),
        "history": c.tensor(np.resize([3, 0, 3, 5, -1], (n, 4)), "int32", host=True),
        "prompt_length": c.tensor([1], "int32", host=True),
        "repetition_penalty": c.tensor([2], "float32", host=True),
        "presence_penalty": c.tensor([0.5], "float32", host=True),
        "frequency_penalty": c.tensor([-1], "float32", host=True),
        "bias_tokens": c.tensor(np.resize([1, 6, -1], (n, 2)), "int32", host=True),
        "bias": c.tensor(np.resize([1.5, -np.inf], (n, 2)), "float32", host=True),
        "mask": c.tensor(np.full((n, -(-w // 32)), ~0x10084), "int32", host=True),
        "logprobs": c.output((n,), "float32"),
        "top_tokens": c.output((n, 2), "int32"),
        "top_logprobs": c.output((n, 2), "float32"),
    },
    "topk_softmax": _router("bias", "topk_indices"),
    "topk_sigmoid": _router("e_score_correction_bias", "topk_ids", routed_scaling_factor=2.5),
    "grouped_topk": lambda c, n, w: {
        "scores": c.input((n, w)),
        "bias": c.input((w,)),
        "num_expert_group": 4,
        "topk_group": 2,
        "topk": 3,
        "renormalize": True,
        "routed_scaling_factor": 2.5,
        "scoring_func": 1,
        "topk_values": c.output((n, 3), "float32"),
        "topk_indices": c.output((n, 3), "int32"),
    },
    "moe_align_block_size": lambda c, n, w: {
        "topk_ids": c.tensor(np.resize([3, 0, 2, 3, 1], (n, 2))),
        "expert_map": c.tensor([1, -1, 0, 2], "int32"),
        "num_experts": 4,
        "block_size": 2,
        "sorted_token_ids": c.output((2 * n + 4,), "int32"),
        "experts_ids": c.output((n + 2,), "int32"),
        "num_tokens_post_pad": c.output((1,), "int32"),
    },
    "moe_sum": lambda c, n, w: {
        "input": c.input((n, 2, w)),
        "topk_ids": c.tensor(np.resize([3, 0, 2, 3, 1], (n, 2)), "int32"),
        "expert_map": c.tensor([1, -1, 0, 2], "int32"),
        "output": c.output((n, w)),
    },
    "moe_wna16_gemm": lambda c, n, w: {
        "input": c.input((n, w)),
        "b_qweight": c.tensor(_small_integers(2, 6, w // 2) * 37 + 128, "uint8"),
        "b_scales": c.tensor(_small_integers(2, 6, 2) / 16),
        "b_qzeros": c.tensor(_small_integers(2, 3, 2) * 35 + 120, "uint8"),
        "topk_weights": c.input((n, 2), "float32"),
        "sorted_token_ids": c.tensor([*range(0, 2 * n, 2), *range(1, 2 * n, 2)], "int32"),
        "expert_ids": c.tensor([1, 0], "int32"),
        "num_tokens_post_pad": c.tensor([2 * n], "int32"),
        "top_k": 2,
        "block_size_m": n,
        "block_size_n": 32,
        "block_size_k": 32,
        "bit": 4,
        "output": c.output((n, 2, 6)),
    },
    "expert_linear": lambda c, n, w: {
        "input": c.input((n, w)),
        "packed": c.packed_experts(
            [c.input((w // 2, w), "float32") for _ in range(3)], _own_format(c)
        ),
        "format": _own_format(c),
        "expert_ids": c.tensor(np.resize([2, 0, 1, -1, 2], (n, 2)), "int32"),
        "bias": c.input((3, w // 2)),
        "weights": c.input((n, 2), "float32"),
        "may_round": False,
        "out": c.output((n, w // 2)),
    },
}

# Attention over a paged cache with no extras, for `n` up to 254. This is how a decoder calls it,
# and a vendor's fused kernel may take nothing else.
PAGED_CALLS: dict[str, Call] = {
    "flash_attn_varlen_func": lambda c, n, w: {
        **CALLS["flash_attn_varlen_func"](c, n, w),
        "k": c.input((3, 128, 2, 2 * w)),
        "v": c.input((3, 128, 2, 2 * w)),
        "block_table": c.tensor([[1, 0], [2, 0]], "int32"),
        "alibi_slopes": None,
        "return_attn_probs": False,
        "softmax_lse": None,
        "s_dmask": None,
    },
    "flash_attn_with_kvcache": lambda c, n, w: {
        "q": c.input((2, 1, 4, 2 * w)),
        "k_cache": c.input((3, 128, 2, 2 * w)),
        "v_cache": c.input((3, 128, 2, 2 * w)),
        **dict.fromkeys(["k", "v", "rotary_cos", "rotary_sin", "cache_batch_idx", "cache_leftpad"]),
        "cache_seqlens": c.tensor([2, n], "int32", host=True),
        "block_table": c.tensor([[1, 0], [2, 0]], "int32"),
        "alibi_slopes": None,
        **_SCORE_OPTIONS,
        "rotary_interleaved": False,
        "num_splits": 0,
        "return_softmax_lse": False,
        "out": c.output((2, 1, 4, 2 * w)),
        "softmax_lse": None,
    },
    "paged_attention": lambda c, n, w: {
        **CALLS["paged_attention"](c, n, w),
        "k_cache": c.input((3, 128, 2, 2 * w)),
        "v_cache": c.input((3, 128, 2, 2 * w)),
        "window": None,
        "softcap": 0.0,
        "sinks": None,
        "out": c.output((n, 4, 2 * w)),
    },
}
