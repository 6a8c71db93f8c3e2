"""Private operators on quantised weights, which the decoder calls through ops/quantized.h."""

from .model import Operator, integer, output, tensor

_PACKED = "Dense uint8, in the `QuantizedShape` of the weight `[N, K]`."
_BITS = integer("bits", "4, 6 or 8.")

OPERATORS = [
    Operator(
        "primitive_quantize",
        "Rounds a weight to integers with a scale for each group.",
        tensor("weight", "Float `[N, K]`."),
        _BITS,
        output("packed", _PACKED),
    ),
    Operator(
        "primitive_quantized_linear",
        "`out = input @ weight.T + bias`, with `input` rounded to int8 in groups.",
        tensor("input", "Float `[M, K]`."),
        tensor("packed", _PACKED),
        _BITS,
        tensor("bias", "Float `[N]`.", optional=True),
        output("out", "Float `[M, N]`."),
    ),
    Operator(
        "primitive_quantized_embedding",
        "`out[t] = weight[input[t]]`.",
        tensor("input", "int32 or int64 `[T]`."),
        tensor("packed", _PACKED),
        _BITS,
        output("out", "Float `[T, K]`."),
        indexed=True,
    ),
]
