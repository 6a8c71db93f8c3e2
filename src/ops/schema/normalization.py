from .model import Operator, output, real, tensor

OPERATORS = [
    Operator(
        "rms_norm",
        "`out = input / sqrt(mean(input^2) + eps) * weight` over the last axis, computed in f32.",
        tensor("input", "Float `[..., E]`.", in_place=True),
        tensor("weight", "`[E]`, in any float dtype."),
        real("eps", "0 or more.", default=1e-6, cpp_type="float"),
        output("out", "The shape and dtype of `input`."),
        overloads=["input, weight, out", "input, weight, eps, out"],
    ),
    Operator(
        "fused_add_rms_norm",
        """
        In place, as in vLLM: `residual` becomes `input + residual`, rounded to its dtype; then
        `input` becomes `rms_norm(residual, weight, epsilon)`.
        """,
        output("input", "Float `[..., E]`."),
        output("residual", "The shape and dtype of `input`."),
        tensor("weight", "`[E]`, in any float dtype; ones if absent.", optional=True),
        real("epsilon", "0 or more.", cpp_type="float"),
    ),
    Operator(
        "silu_and_mul",
        "`out = silu(input[..., :d]) * input[..., d:]`, as in vLLM.",
        tensor("input", "Float `[..., 2d]`."),
        output("out", "`[..., d]`, in the dtype of `input`."),
        allocating=True,
    ),
]
