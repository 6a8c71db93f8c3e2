from .model import Operator, data_type, integer, output, real, tensor

_OUT = output("out", "The shape and dtype of `input`.")

OPERATORS = [
    Operator(
        "softmax",
        "`out = exp(input) / sum(exp(input))` along `dim`, as `torch.softmax`.",
        tensor("input", "Float or f64; any dtype with `dtype`.", in_place=True),
        integer("dim", "The axis; may be negative."),
        data_type("dtype", "Float or f64; `input` is converted to it first.", optional=True),
        output("out", "The shape of `input`, in `dtype` or else that of `input`."),
    ),
    Operator(
        "scaled_softmax",
        "`out = softmax(input * scale)` along the last axis. Deprecated: use `mul` and `softmax`.",
        tensor("input", "Float `[..., V]`.", in_place=True),
        real("scale", "Finite."),
        _OUT,
    ),
    Operator(
        "causal_softmax",
        """
        Row `i` is the softmax of its columns `j <= i + Sk - Sq`; the others become 0. Deprecated:
        use an attention operator.
        """,
        tensor("input", "Float `[..., Sq, Sk]`. A row with no column gives zeros.", in_place=True),
        _OUT,
    ),
]
