"""One small valid call of each operator, for the tests that treat all operators alike."""

import numpy as np

from support.case import Case
from support.conformance import skip_unless_served

_SCORE_OPTIONS = {"softmax_scale": None, "causal": True, "window_size": (-1, -1), "softcap": 0.0}

PLAIN_CALLS = {
    "add": lambda c: {
        "input": c.input((3, 8)),
        "other": c.input((3, 8)),
        "alpha": 1,
        "out": c.output((3, 8)),
    },
    "cast": lambda c: {"input": c.input((3, 8)), "out": c.output((3, 8))},
    "copy": lambda c: {"src": c.input((3, 8)), "non_blocking": False, "out": c.output((3, 8))},
    "embedding": lambda c: {
        "input": c.tensor([4, 0, 2], "int64"),
        "weight": c.input((5, 8)),
        "padding_idx": None,
        "max_norm": None,
        "norm_type": 2.0,
        "scale_grad_by_freq": False,
        "sparse": False,
        "out": c.output((3, 8)),
    },
    "gemm": lambda c: {
        "a": c.input((2, 3, 8)),
        "b": c.input((2, 8, 4)),
        "c": c.input((3, 4)),
        "y": c.output((2, 3, 4)),
    },
    "linear": lambda c: {
        "input": c.input((3, 8)),
        "weight": c.input((4, 8)),
        "bias": c.input((4,)),
        "out": c.output((3, 4)),
    },
    "rms_norm": lambda c: {
        "input": c.input((3, 8)),
        "weight": c.input((8,)),
        "eps": 1e-6,
        "out": c.output((3, 8)),
    },
    "fused_add_rms_norm": lambda c: {
        "input": c.in_place((3, 8)),
        "residual": c.in_place((3, 8)),
        "weight": c.input((8,)),
        "epsilon": 1e-6,
    },
    "silu_and_mul": lambda c: {"input": c.input((3, 16)), "out": c.output((3, 8))},
    "rotary_embedding": lambda c: {
        "positions": c.tensor([4, 0, 2], "int64"),
        "query": c.in_place((3, 4, 16)),
        "key": c.in_place((3, 2, 16)),
        "cos_sin_cache": c.input((5, 16)),
        "head_size": 16,
        "is_neox": True,
    },
    "reshape_and_cache_flash": lambda c: {
        "key": c.input((3, 2, 16)),
        "value": c.input((3, 2, 16)),
        "slot_mapping": c.tensor([7, 0, 2], "int64"),
        "k_scale": c.tensor([1, 1], "float32"),
        "v_scale": c.tensor([1, 1], "float32"),
        "kv_cache_dtype": "auto",
        "key_cache": c.in_place((2, 4, 2, 16)),
        "value_cache": c.in_place((2, 4, 2, 16)),
    },
    "flash_attn_varlen_func": lambda c: {
        "q": c.input((3, 4, 16)),
        "k": c.input((5, 2, 16)),
        "v": c.input((5, 2, 16)),
        "cu_seqlens_q": c.tensor([0, 1, 3], "int32", host=True),
        "cu_seqlens_k": c.tensor([0, 2, 5], "int32", host=True),
        "alibi_slopes": c.tensor(np.full(4, 0.5), "float32"),
        "max_seqlen_q": 2,
        "max_seqlen_k": 3,
        "dropout_p": 0.0,
        **_SCORE_OPTIONS,
        "deterministic": False,
        "return_attn_probs": True,
        "out": c.output((3, 4, 16)),
        "softmax_lse": c.output((4, 3), "float32"),
        "s_dmask": c.output((0,)),
    },
    "flash_attn_with_kvcache": lambda c: {
        "q": c.input((2, 2, 4, 16)),
        "k_cache": c.in_place((3, 5, 2, 16)),
        "v_cache": c.in_place((3, 5, 2, 16)),
        "k": c.input((2, 2, 2, 16)),
        "v": c.input((2, 2, 2, 16)),
        "rotary_cos": c.input((5, 8)),
        "rotary_sin": c.input((5, 8)),
        "cache_seqlens": c.tensor([1, 3], "int32", host=True),
        "cache_batch_idx": c.tensor([2, 0], "int32"),
        "cache_leftpad": c.tensor([0, 1], "int32"),
        "alibi_slopes": c.tensor(np.full(4, 0.5), "float32"),
        **_SCORE_OPTIONS,
        "rotary_interleaved": True,
        "num_splits": 0,
        "return_softmax_lse": True,
        "out": c.output((2, 2, 4, 16)),
        "softmax_lse": c.output((2, 4, 2), "float32"),
    },
    "argmax": lambda c: {
        "input": c.input((3, 8)),
        "dim": 1,
        "keepdim": False,
        "out": c.output((3,), "int64"),
    },
    "top_k_top_p_sampling_from_logits": lambda c: {
        "logits": c.input((3, 8)),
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
}


def plain_call(operator, device, dtype="float32"):
    """A case, and the arguments of its call."""
    skip_unless_served(operator, device, dtype)
    case = Case(operator, device, dtype)
    return case, PLAIN_CALLS[operator](case)
