from .model import Operator, flag, integer, output, real, tensor, text

_SCORES = tensor("gating_output", "Float `[T, E]`.")
_BIAS = "f32 `[E]`; affects which experts are chosen, never their weights."
_IS_PADDING = tensor("is_padding", "Bool `[T]`; such rows get index -1.", optional=True)
_RENORMALIZE = flag("renormalize", "Divides the K weights by their sum, unless that is 0.")
_SCALING = real("routed_scaling_factor", "Multiplies the weights last.")
_WEIGHTS = output("topk_weights", "f32 `[T, K]`, with K at most E.")
_INDICES = "int32, uint32 or int64 `[T, K]`."
_SOURCES = output("token_expert_indices", "int32 `[T, K]`; entry `[t, j]` becomes `j * T + t`.")

OPERATORS = [
    Operator(
        "topk_softmax",
        """
        Routes each token to the K experts with the largest `softmax(gating_output)`, as in vLLM:
        best first, and ties to the lower index. A weight that would be NaN is 0.
        """,
        _SCORES,
        tensor("bias", _BIAS, optional=True),
        _IS_PADDING,
        _RENORMALIZE,
        _WEIGHTS,
        output("topk_indices", _INDICES),
        _SOURCES,
    ),
    Operator(
        "topk_sigmoid",
        "As `topk_softmax`, with `sigmoid(gating_output)` as the weights.",
        _SCORES,
        tensor("e_score_correction_bias", _BIAS, optional=True),
        _IS_PADDING,
        _RENORMALIZE,
        _SCALING,
        _WEIGHTS,
        output("topk_ids", _INDICES),
        _SOURCES,
    ),
    Operator(
        "grouped_topk",
        """
        Routes each token to the `topk` best experts of its `topk_group` best groups, as in vLLM.

        Experts rank by `score + bias`, and groups by the sum of their two best; the score, the
        bias and both sums are rounded to the dtype of `scores`. Ties go to the lower index. An
        expert whose entry of `scores` is not finite counts as -inf, and has weight 0.
        """,
        tensor("scores", "Float `[T, E]`."),
        tensor("bias", "`[E]`, in any float dtype; never part of a weight."),
        integer("num_expert_group", "Experts form this many equal runs, of 2 or more each."),
        integer("topk_group", "From 1 to `num_expert_group`."),
        integer("topk", "From 1 to the number of experts in `topk_group` groups."),
        flag("renormalize", "Divides the weights by their sum plus 1e-20."),
        _SCALING,
        integer("scoring_func", "0 takes `scores` as they are, 1 applies a sigmoid."),
        output("topk_values", "f32 `[T, topk]`."),
        output("topk_indices", "int32 `[T, topk]`."),
    ),
    Operator(
        "moe_align_block_size",
        """
        Lists the n entries of `topk_ids` by expert, each expert padded to whole blocks, as in vLLM.

        The list needs room for `n + num_experts * (block_size - 1)` entries, or for
        `n * block_size` when `n < num_experts`.
        """,
        tensor("topk_ids", "int32 `[T, K]`, in `[0, num_experts)`; -1 drops an entry."),
        tensor("expert_map", "int32 `[num_experts]`; replaces each id first.", optional=True),
        integer("num_experts", "From 1 to 2^20."),
        integer("block_size", "1 or more."),
        output("sorted_token_ids", "int32, 1-d: flat positions, ascending per expert; n pads."),
        output("experts_ids", "int32, an entry per block of that room: its expert, then -1."),
        output("num_tokens_post_pad", "int32 `[1]`: the padded length."),
        indexed=True,
    ),
    Operator(
        "moe_sum",
        "`output = sum(input, axis=1)` in f32, as in vLLM, without the entries of absent experts.",
        tensor("input", "Float `[T, K, E]`."),
        tensor("topk_ids", "int32 or int64 `[T, K]`; a negative id is skipped.", optional=True),
        tensor(
            "expert_map",
            "int32, 1-d; needs `topk_ids`. An id that it maps below 0 is skipped.",
            optional=True,
        ),
        output("output", "`[T, E]`, in the dtype of `input`."),
        overloads={"default": "input, output", "topk_ids": "input, topk_ids?, expert_map?, output"},
        indexed=True,
    ),
    Operator(
        "moe_wna16_gemm",
        """
        Multiplies each route's input by its expert's weight, `(code - zero) * scale`, as in vLLM.

        Route `r` reads row `r // top_k`, and writes row `r` of `output`. Routes that pad the list,
        and those in blocks of expert -1, write nothing. `expert_linear` is faster.
        """,
        tensor("input", "Float `[M, K]`."),
        tensor("b_qweight", "uint8 `[E, N, K * bit / 8]`; a byte's low half comes first."),
        tensor("b_scales", "`[E, N, groups]`, in the dtype of `input`. The groups divide K."),
        tensor(
            "b_qzeros",
            "uint8 `[E, N * bit / 8, groups]`, packed along N; by default the middle code.",
            optional=True,
        ),
        tensor("topk_weights", "f32, a factor for each route.", optional=True),
        tensor("sorted_token_ids", "int32, 1-d. This and the next two: `moe_align_block_size`."),
        tensor("expert_ids", "int32, 1-d, below E: one for each block of that list."),
        tensor("num_tokens_post_pad", "int32 `[1]`: how much of the list counts."),
        integer("top_k", "1 or more."),
        integer("block_size_m", "The `block_size` of that list."),
        integer("block_size_n", "1 or more; it changes nothing."),
        integer("block_size_k", "The same."),
        integer("bit", "4 or 8."),
        output("output", "`[M, top_k, N]`, in the dtype of `input`."),
        indexed=True,
    ),
    Operator(
        "expert_linear",
        """
        `out[t, j] = input[t, j] @ weight[e].T + bias[e]`, where `e = expert_ids[t, j]`. Each
        product is that of `packed_linear`.

        With `weights`, `out[t]` is instead the sum over `j` of `weights[t, j]` times that, in f32.
        """,
        tensor("input", "Float `[T, J, K]`, or `[T, K]` for the same row at every `j`."),
        tensor(
            "packed",
            "Dense uint8 `[E, blocks, bytes]`: what `pack_weight` gives for each expert's weight "
            "`[N, K]`. E is at most 2^20.",
        ),
        text("format", "The one that `packed` was made with."),
        tensor("expert_ids", "int32 `[T, J]`, below E. A negative id gives zeros, or no term."),
        tensor("bias", "`[E, N]`, in any float dtype.", optional=True),
        tensor("weights", "f32 `[T, J]`.", optional=True),
        flag("may_round", "As in `packed_linear`.", default=False),
        output("out", "`[T, J, N]`, or `[T, N]` with `weights`; in any float dtype."),
        overloads={
            "default": "input, packed, format, expert_ids, out",
            "general": "input, packed, format, expert_ids, bias?, weights?, may_round, out",
        },
        indexed=True,
    ),
]
