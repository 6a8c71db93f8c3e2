from .model import Operator, flag, integer, output, real, scalar, tensor, tensor_list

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
        flag("scale_grad_by_freq", "No effect.", default=False),
        flag("sparse", "No effect.", default=False),
        output("out", "`[*input.shape, E]`, in the dtype of `weight`."),
        overloads={
            "default": "input, weight, out",
            # Before "max_norm", which would take its flags for numbers.
            "padding_idx": "input, weight, padding_idx, scale_grad_by_freq, sparse, out",
            "max_norm": "input, weight, padding_idx?, max_norm?, norm_type, "
            "scale_grad_by_freq, sparse, out",
        },
        indexed=True,
        allocating=True,
    ),
    Operator(
        "cat",
        "Joins `tensors` along `dim`, as `torch.cat`.",
        tensor_list("tensors", "One or more, alike but for their length along `dim`, 0 included."),
        integer("dim", "The axis; may be negative."),
        output("out", "Their dtype, which may be any."),
    ),
    Operator(
        "fill",
        "Sets all of `out` to `value`.",
        tensor("input", "The shape and dtype of `out`; never read.", in_place=True),
        scalar("value", "Within the range of an integer dtype, for which it is truncated."),
        tensor("value_tensor", "0-d; converts as in `cast`.", optional=True, host=True),
        output("out", "Any dtype."),
        overloads={"default": "input, value, out", "tensor": "input, value:value_tensor, out"},
    ),
    *(
        Operator(
            name,
            f"Keeps the entries where `column - row {sign} diagonal`, and zeroes the rest.",
            tensor("input", "Any dtype `[..., rows, columns]`.", in_place=True),
            integer("diagonal", "0 is the main one."),
            output("out", "The shape and dtype of `input`."),
        )
        for name, sign in (("tril", "<="), ("triu", ">="))
    ),
]
