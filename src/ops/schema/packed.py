"""Private operators of the CPU, which the decoder calls through ops/packed.h."""

from .model import Operator, flag, integer, output, tensor

_PACKED = "Dense uint8, in the `PackedShape` of the weight `[N, K]`."
_FORMAT = integer("format", "A `WeightFormat`.")

OPERATORS = [
    Operator(
        "primitive_pack_weight",
        "Rounds a weight to a format, and lays it out for products.",
        tensor("weight", "Float `[N, K]`."),
        _FORMAT,
        output("packed", _PACKED),
    ),
    Operator(
        "primitive_packed_linear",
        "`out = input @ weight.T + bias`. For integer weights, `input` is rounded to int8.",
        tensor("input", "Float `[M, K]`."),
        tensor("packed", _PACKED),
        _FORMAT,
        tensor("bias", "Float `[N]`.", optional=True),
        flag("may_round", "Whether `input` may be rounded to bf16 for bf16 weights."),
        output("out", "Float `[M, N]`."),
    ),
    Operator(
        "primitive_packed_embedding",
        "`out[t] = weight[input[t]]`.",
        tensor("input", "int32 or int64 `[T]`."),
        tensor("packed", _PACKED),
        _FORMAT,
        output("out", "Float `[T, K]`."),
        indexed=True,
    ),
    Operator(
        "primitive_paged_attention",
        "Causal attention of each sequence's last tokens, over a cache with a dtype of its own.",
        tensor("q", "Float `[T, H, Dh]`."),
        tensor("k_cache", "Float `[blocks, block_size, Hk, Dh]`."),
        tensor("v_cache", "Like `k_cache`."),
        tensor("query_bounds", "int32 `[B + 1]`: the prefix sums of the counts of queries."),
        tensor("key_counts", "int32 `[B]`."),
        tensor("block_table", "int32 `[B, blocks of the longest]`."),
        flag("may_round", "Whether queries and weights may be rounded to bf16 for a bf16 cache."),
        output("out", "Like `q`."),
        indexed=True,
    ),
]
