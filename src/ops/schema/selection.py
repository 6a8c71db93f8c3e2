from .model import Field, Operator, flag, integer, output, tensor, text


def _setting(name: str, doc: str) -> Field:
    return tensor(name, doc, optional=True, host=True)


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
    Operator(
        "sample",
        """
        Picks the next token of each row by that row's own settings. The steps are bias, repetition
        penalty, presence and frequency penalties, mask, and then, unless the row is greedy,
        temperature, top-k, top-p and min-p. Those that Transformers has mean what they do there. A
        step whose argument is absent is skipped. A `[B]` setting may also be `[1]`, for all rows.

        Among equal logits the lower id ranks first. A draw depends only on its row's inputs, seed
        and position. Logprobs are the log-softmax of `logits` as given, before every step.

        A row fails if it holds NaN or +inf, before or after the penalties, or has no token left.
        Its tokens are then -1 and its logprobs NaN, and other rows are not affected.
        """,
        tensor("logits", "Float `[B, V]`."),
        output("tokens", "int32 or int64 `[B]`."),
        _setting("temperature", "Float or f64 `[B]`, 0 or more; 1 if absent. 0 is greedy."),
        _setting(
            "top_k",
            "int32 or int64 `[B]`. Keeps the k best, and all that equal the k-th. "
            "Off unless in `[1, V)`.",
        ),
        _setting(
            "top_p",
            "Float or f64 `[B]`, in `[0, 1]`. Keeps the shortest best-first run that has this "
            "share of the mass that top-k left, and at least one token.",
        ),
        _setting(
            "min_p",
            "Float or f64 `[B]`, in `[0, 1]`. Keeps the tokens that have at least this share of "
            "the best one's probability.",
        ),
        _setting("seed", "int32 or int64 `[B]`. Each row gets a fresh one if absent."),
        _setting("position", "int32 or int64 `[B]`; 0 if absent. Picks another draw of a seed."),
        _setting(
            "history",
            "int32 or int64 `[B, L]`: each row's prompt and then its answer so far. Negative "
            "entries are padding. The penalties need it.",
        ),
        _setting(
            "prompt_length",
            "int32 or int64 `[B]`, 0 or more; 0 if absent. The column of `history` at which the "
            "answer starts.",
        ),
        _setting(
            "repetition_penalty",
            "Float or f64 `[B]`, above 0. Divides the positive logit, and multiplies the negative "
            "one, of each token in `history`, once.",
        ),
        _setting(
            "presence_penalty",
            "Float or f64 `[B]`. Subtracted once from the logit of each token in the answer.",
        ),
        _setting(
            "frequency_penalty",
            "Float or f64 `[B]`. Subtracted for each time that the token is in the answer.",
        ),
        _setting("bias_tokens", "int32 or int64 `[B, N]`. Negative entries are padding."),
        _setting(
            "bias",
            "Float or f64 `[B, N]`, added to the logits of `bias_tokens`. Finite, or -inf, which "
            "bans the token.",
        ),
        _setting(
            "mask",
            "int32 `[B, ceil(V / 32)]`. Token i is allowed if bit `i % 32` of word `i / 32` is "
            "set, as in llguidance.",
        ),
        output("logprobs", "f32 `[B]`: those of `tokens`.", optional=True),
        output(
            "top_tokens",
            "int32 or int64 `[B, n]`, with n at most V: the ids of the n largest logits, best "
            "first. -1 where the logit is -inf.",
            optional=True,
        ),
        output("top_logprobs", "f32 `[B, n]`: those of `top_tokens`.", optional=True),
        indexed=True,
    ),
]
