from .model import Operator, flag, integer, output, tensor, text

OPERATORS = [
    Operator(
        "argmax",
        "The position of the largest value, as `torch.argmax`: the first of equals, and NaN wins.",
        tensor("input", "Any dtype; not empty along `dim`."),
        integer("dim", "The axis to search; the flattened tensor if absent.", optional=True),
        flag("keepdim", "Whether searched axes stay, with length 1."),
        output("out", "int64."),
    ),
    Operator(
        "top_k_top_p_sampling_from_logits",
        """
        Draws a token per output from `softmax(logits)` after the top-k and top-p filters, as in
        FlashInfer. Among equal logits the lower index ranks first. The best token always survives,
        and a token of probability 0 is never drawn.
        """,
        tensor("logits", "Float or f64 `[rows, V]`. NaN counts as -inf."),
        tensor("top_k", "int32 or int64 `[B]`. Off unless in `[1, V)`.", host=True),
        tensor("top_p", "Float or f64 `[B]`. Off unless in `(0, 1)`.", host=True),
        tensor("indices", "int32 or int64 `[B]`: each output's row of `logits`.", optional=True),
        text(
            "filter_apply_order",
            '`"top_k_first"` keeps the k best, renormalises, and keeps the shortest best-first '
            'run whose mass reaches p. `"joint"` applies both to the original distribution.',
        ),
        flag("deterministic", "No effect: equal seeds always repeat."),
        flag("check_nan", "Whether a NaN logit is an error, on the CPU."),
        integer("seed", "A fresh one if absent.", optional=True),
        integer("offset", "0 or more; picks another draw of the same seed.", optional=True),
        output("out", "`[B]`, int32 or the dtype of `indices`."),
        indexed=True,
    ),
]
