from .model import Operator, flag, integer, output, tensor, text

_PACKED = "Dense uint8, in the shape that `packed_shape` gives for a weight `[N, K]`."
_FORMAT = text("format", "The one that `packed` was made with.")

OPERATORS = [
    Operator(
        "pack_weight",
        """
        Lays a weight out for `packed_linear` and `packed_embedding`. Floats are rounded to the
        format, and a weight that is quantised already keeps its values.

        The bytes depend on the release, the device and the instruction set: do not store them.
        """,
        tensor(
            "weight",
            "Float `[N, K]`; or uint8 `[N, bytes]`, rows of GGUF's blocks; or with `scales`, uint8 "
            "`[N, K]`, whose low bits are the codes.",
        ),
        tensor("scales", "Float `[N, groups]`: one for each group of columns.", optional=True),
        tensor("zero_points", "uint8, like `scales`; by default the middle code.", optional=True),
        text("format", "One of [these](packed-weights.md#formats)."),
        integer("columns", "K, if the rows end within their last GGUF block.", optional=True),
        output("packed", _PACKED),
        overloads={
            "default": "weight, format, packed",
            "part": "weight, format, columns, packed",
            "codes": "weight, scales, zero_points?, format, packed",
        },
    ),
    Operator(
        "packed_linear",
        """
        `out = input @ weight.T + bias`, for a weight from `pack_weight`. Sums are in f32.

        With integer codes, each 32 values of `input` may be rounded to int8 with one scale.
        A GPU may instead round any quantised weight to the dtype of `input`.
        """,
        tensor("input", "Float `[M, K]`."),
        tensor("packed", _PACKED),
        _FORMAT,
        tensor("bias", "`[N]`, in any float dtype.", optional=True),
        flag(
            "may_round",
            "Lets `input` be rounded to bf16 for a bf16 or FP8 weight, where that is faster.",
            default=False,
        ),
        output("out", "`[M, N]`, in any float dtype."),
        overloads={
            "default": "input, packed, format, out",
            "general": "input, packed, format, bias?, may_round, out",
        },
    ),
    Operator(
        "packed_embedding",
        "`out[t] = weight[input[t]]`, for a weight from `pack_weight`.",
        tensor(
            "input",
            "int32 or int64 `[T]`; values in `[0, N)`. Rows that only fill the last block are "
            "zeros.",
        ),
        tensor("packed", _PACKED),
        _FORMAT,
        output("out", "`[T, K]`, in any float dtype."),
        indexed=True,
    ),
    Operator(
        "select_columns",
        """
        `out[t, j, k] = input[t, j, sources[e, k]]`, where `e = expert_ids[t, j]`. It orders an
        input for a weight whose columns are reordered or padded.

        Without `expert_ids`, `out[t, k] = input[t, sources[0, k]]`.
        """,
        tensor("input", "Float `[T, K]`; with `expert_ids`, it may be `[T, J, K]`."),
        tensor("sources", "int32 `[E, C]`, with E at least 1. One outside `[0, K)` gives zero."),
        tensor("expert_ids", "int32 `[T, J]`. One outside `[0, E)` gives zeros.", optional=True),
        output("out", "`[T, J, C]` or `[T, C]`, in the dtype of `input`."),
    ),
]
