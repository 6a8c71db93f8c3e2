"""The flags that the commands which run a model have in common."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from infini.llm import Model


def add_loading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="ID_OR_FOLDER", help="a Hugging Face id, or a folder")
    add("--device", default="cpu", metavar="D", help="the first rank's device (default: cpu)")
    add("--tp", type=int, metavar="N", help="tensor-parallel ranks (default: 1, or mpirun's -n)")
    add("--dtype", help="mixed, float32, float16 or bfloat16 (default: by device and checkpoint)")
    add("--kv-dtype", metavar="DTYPE", help="of the KV cache (default: by --dtype)")
    add("--quantize", metavar="FORMAT", help="int8 or int4: convert the weights as they are loaded")
    add("--context-length", type=int, metavar="N", help="the most tokens (default: the model's)")


def add_answering(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("answers", "Those left out follow the model.").add_argument
    add("--system", metavar="TEXT", help="the system prompt")
    add("--max-new-tokens", type=int, metavar="N", help="512 if the model has no limit of its own")
    add("--temperature", type=float, metavar="T", help="0 is greedy")
    add("--top-k", type=int, metavar="K", help="0 keeps every token")
    add("--top-p", type=float, metavar="P", help="1 keeps every token")
    add(
        "--min-p",
        type=float,
        metavar="P",
        help="drop tokens below P times the best one's chance",
    )
    add("--repetition-penalty", type=float, metavar="R", help="for tokens so far; 1 is none")
    add(
        "--presence-penalty",
        type=float,
        metavar="P",
        help="for tokens in the answer; 0 is none",
    )
    add("--frequency-penalty", type=float, metavar="F", help="the same, for each time it came")
    add(
        "--logit-bias",
        type=_bias,
        action="append",
        metavar="ID=VALUE",
        help="add to a token's logit; -inf bans it (may be repeated)",
    )
    add("--stop", action="append", metavar="TEXT", help="end before this text (may be repeated)")
    add("--seed", type=int, metavar="S", help="repeats a sampled answer")


def _bias(text: str) -> tuple[int, float]:
    token, _, value = text.partition("=")
    try:
        return int(token), float(value)
    except ValueError:
        message = f"must be a token id and a number, as in 15=-2.5, but is {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def load(arguments: argparse.Namespace, tp: int) -> Model:
    from infini.llm import Model

    return Model.load(
        arguments.model,
        arguments.device,
        tp,
        arguments.dtype,
        kv_dtype=arguments.kv_dtype,
        quantize=arguments.quantize,
        context_length=arguments.context_length,
    )


def sampling(arguments: argparse.Namespace) -> dict[str, Any]:
    """The checked keyword arguments of `Model.generate`."""
    from infini.llm._options import Options

    biases = arguments.logit_bias and dict(arguments.logit_bias)
    return vars(Options.among(vars(arguments) | {"logit_bias": biases}))
