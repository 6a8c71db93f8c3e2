from .model import Operator, data_type, integer, output, real, tensor

OPERATORS = [
    Operator(
        "gemm",
        "`y = alpha * op(a) @ op(b) + beta * c`, as ONNX's Gemm. Sums are in f32.",
        tensor("a", "Float; `op(a)` is `[M, K]` or `[B, M, K]`."),
        tensor("b", "The dtype of `a`; `op(b)` is `[K, N]` or `[B, K, N]`."),
        tensor("c", "The dtype of `a`; broadcasts to `y`.", optional=True, in_place=True),
        real("alpha", "Scales the product.", default=1.0, cpp_type="float"),
        real("beta", "Scales `c`, which is not read if this is 0.", default=1.0, cpp_type="float"),
        integer("trans_a", "If not 0, `op(a)` swaps the last two axes.", default=0, cpp_type="int"),
        integer("trans_b", "The same for `b`.", default=0, cpp_type="int"),
        output("y", "`[M, N]` or `[B, M, N]`, in the dtype of `a`."),
        overloads={
            "default": "a, b, y",
            "general": "a, b, c?, alpha?, beta?, trans_a?, trans_b?, y",
        },
        allocating=True,
    ),
    Operator(
        "linear",
        "`out = input @ weight.T + bias`, as `F.linear`. Sums are in f32.",
        tensor("input", "Float `[..., K]`."),
        tensor("weight", "`[N, K]`, in the dtype of `input`, or 16-bit when that is f32."),
        tensor("bias", "`[N]`, in the dtype of `input` or of `weight`.", optional=True),
        output("out", "`[..., N]`, in the dtype of `input`."),
    ),
    Operator(
        "matmul",
        "`out = input @ other`, as `torch.matmul`: leading axes broadcast. Sums are in f32.",
        tensor("input", "Float `[..., M, K]` or `[K]`."),
        tensor("other", "`[..., K, N]` or `[K]`, in the dtype of `input`."),
        output("out", "`[..., M, N]` without the axis of a 1-d operand, in the dtype of `input`."),
    ),
    Operator(
        "cutlass_scaled_mm",
        "`out = (a @ b) * scale_a * scale_b + bias`, as in vLLM. The product is exact.",
        tensor("a", "int8 `[M, K]`; fastest row-major."),
        tensor("b", "int8 `[K, N]`; fastest column-major."),
        tensor("scale_a", "f32, one element or `[M, 1]`."),
        tensor("scale_b", "f32, one element or `[1, N]`."),
        tensor("bias", "`[N]`, in `out_dtype`.", optional=True),
        data_type("out_dtype", "A float dtype."),
        output("out", "`[M, N]`, in `out_dtype`."),
    ),
]
