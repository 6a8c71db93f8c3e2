"""Private operators: what compositions need of a backend beyond the public ones.

Their names have a prefix that no ATen operator has. docs/primitives.md gives the vendors' calls.
"""

from .model import Operator, output, tensor

_ROWS = tensor("input", "Dense f32 `[..., N]`, with N above 0.")
_INDEX = tensor("index", "Dense int32 or int64 `[T]`; always in range.")
_SAME_OUT = output("out", "Dense; the shape and dtype of `input`.")

OPERATORS = [
    *(
        Operator(f"primitive_{name}", f"`out = {name}(input)`.", _ROWS, _SAME_OUT)
        for name in ("rsqrt", "log", "tanh")
    ),
    *(
        Operator(
            f"primitive_{name}",
            f"The {name} of each row; NaN if it holds one.",
            _ROWS,
            output("out", "Dense f32 `[..., 1]`."),
        )
        for name in ("sum", "max")
    ),
    Operator(
        "primitive_cumsum",
        "The running sums of each row, each with its own element.",
        tensor("input", "Dense f32 or int32 `[..., N]`."),
        _SAME_OUT,
    ),
    Operator(
        "primitive_sort",
        "Sorts each row, which holds no NaN, largest first. Equal values keep their order.",
        _ROWS,
        _SAME_OUT,
        output("indices", "Dense int64, of the same shape: where each value was."),
    ),
    Operator(
        "primitive_less",
        "`out = input < other`.",
        tensor("input", "Dense f32, int32 or int64; broadcasts to `out`."),
        tensor("other", "Dense, in the dtype of `input`; broadcasts to `out`."),
        output("out", "Dense bool."),
    ),
    Operator(
        "primitive_where",
        "`out = input if condition else other`.",
        tensor("condition", "Dense bool; broadcasts to `out`."),
        tensor("input", "Dense float, int32 or int64; broadcasts to `out`."),
        tensor("other", "Dense, in the dtype of `input`; broadcasts to `out`."),
        output("out", "Dense, in the dtype of `input`."),
    ),
    Operator(
        "primitive_index_select",
        "`out[t] = input[index[t]]`.",
        tensor("input", "Float, int32 or int64 `[N, ...]`, with any strides."),
        _INDEX,
        output("out", "Dense `[T, ...]`, in the dtype of `input`."),
        indexed=True,
    ),
    Operator(
        "primitive_index_copy",
        "`out[index[t]] = input[t]`. Where an index repeats, any of its rows may stay.",
        tensor("input", "Dense float `[T, ...]`."),
        _INDEX,
        output("out", "Dense `[N, ...]`, in the dtype of `input`."),
        indexed=True,
    ),
    Operator(
        "primitive_draw",
        "The steps of `sample` from the temperature on. A row that fails there gives -1.",
        tensor("input", "f32 `[B, V]`, with any strides."),
        tensor(
            "filters",
            "Dense f32 `[5, B]`: 1 / temperature, top-k in `[1, V]`, top-p, the log of min-p, and "
            "a random number in `(0, 1]`. A top-p of 0 is greedy, as every row is without this.",
            optional=True,
        ),
        output("out", "Dense int64 `[B, 1]`."),
    ),
]
