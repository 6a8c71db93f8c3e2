from .model import Operator, flag, integer, output, real, tensor

OPERATORS = [
    Operator(
        "cast",
        "Converts `input` to the dtype of `out`, rounding as `Tensor.to` does.",
        tensor("input", "Any dtype.", in_place=True),
        output("out", "Any dtype; the shape of `input`."),
    ),
    Operator(
        "copy",
        "`out.copy_(src)`.",
        tensor("src", "Any dtype; broadcasts to `out`.", in_place=True),
        flag("non_blocking", "No effect: every call is queued on its stream."),
        output("out", "Any dtype; values convert as in `cast`."),
    ),
    Operator(
        "embedding",
        """
        `out[..., :] = weight[input[...], :]`, as `F.embedding`.

        With `max_norm`, each looked-up row whose `norm_type`-norm is larger is first rescaled to
        it, inside `weight`.
        """,
        tensor("input", "int32 or int64, of any shape; values in `[0, V)`."),
        tensor("weight", "Float `[V, E]`.", written_with="max_norm"),
        integer("padding_idx", "In `[-V, V)`; leaves the result unchanged.", optional=True),
        real("max_norm", "0 or more.", optional=True),
        real("norm_type", "The p of the p-norm.", default=2.0),
        flag("scale_grad_by_freq", "No effect."),
        flag("sparse", "No effect."),
        output("out", "`[*input.shape, E]`, in the dtype of `weight`."),
        overloads=[
            "input, weight, out",
            "input, weight, padding_idx?, max_norm?, norm_type, scale_grad_by_freq, sparse, out",
            "input, weight, padding_idx, scale_grad_by_freq, sparse, out",
        ],
        indexed=True,
        allocating=True,
    ),
]
