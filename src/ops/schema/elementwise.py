from .model import Operator, output, scalar, tensor, text

_INPUT = tensor("input", "Any dtype; broadcasts to `out`.", in_place=True)
_OTHER = tensor("other", "The dtype of `input`; broadcasts to `out`.", in_place=True)
_REAL_INPUT = tensor("input", "Float or f64.", in_place=True)
_NUMERIC_INPUT = tensor("input", "Any dtype but bool.", in_place=True)
_SAME_OUT = output("out", "The shape and dtype of `input`.")

APPROXIMATE = text("approximate", '`"none"` uses erf, `"tanh"` the tanh form.', default="none")

OPERATORS = [
    Operator(
        "add",
        "`out = input + alpha * other`, as `torch.add`. Integers wrap around.",
        _INPUT,
        _OTHER,
        scalar("alpha", "A whole number where the tensors hold integers.", default=1),
        output("out", "The dtype of `input`."),
        overloads={"default": "input, other, out", "alpha": "input, other, alpha, out"},
        allocating=True,
    ),
    Operator(
        "mul",
        "`out = input * other`, as `torch.mul`. Integers wrap around.",
        _INPUT,
        _OTHER,
        output("out", "The dtype of `input`."),
    ),
    Operator("abs", "`out = |input|`. The lowest integer stays itself.", _NUMERIC_INPUT, _SAME_OUT),
    Operator("relu", "`out = max(input, 0)`. NaN and -0 stay.", _NUMERIC_INPUT, _SAME_OUT),
    Operator("sigmoid", "`out = 1 / (1 + exp(-input))`.", _REAL_INPUT, _SAME_OUT),
    Operator("silu", "`out = input * sigmoid(input)`.", _REAL_INPUT, _SAME_OUT),
    Operator(
        "gelu",
        "`out = input * Phi(input)`, where Phi is the normal distribution function, as `F.gelu`.",
        _REAL_INPUT,
        APPROXIMATE,
        _SAME_OUT,
        overloads={"exact": "input, out", "default": "input, approximate, out"},
    ),
]
