from .model import Operator, output, scalar, tensor

OPERATORS = [
    Operator(
        "add",
        "`out = input + alpha * other`, as `torch.add`. Integers wrap around.",
        tensor("input", "Any dtype; broadcasts to `out`.", in_place=True),
        tensor("other", "The dtype of `input`; broadcasts to `out`.", in_place=True),
        scalar("alpha", "A whole number where the tensors hold integers.", default=1),
        output("out", "The dtype of `input`."),
        overloads=["input, other, out", "input, other, alpha, out"],
        allocating=True,
    ),
]
