"""The flags that the commands which run a model have in common."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import console

if TYPE_CHECKING:
    from infini.llm import Model


def add_loading(parser: argparse.ArgumentParser, default_model: str = "") -> None:
    """`default_model` says what the command runs without `--model`, which it otherwise needs."""
    add = parser.add_argument
    models = "a Hugging Face id, a folder or a GGUF file; ID:Q4_K_M picks a GGUF type"
    models += default_model and f" (default: {default_model})"
    add("--model", required=not default_model, metavar="ID_OR_FOLDER", help=models)
    add("--device", default="cpu", metavar="D", help="the first rank's device (default: cpu)")
    add(
        "--tp", type=int, metavar="N", help="tensor-parallel ranks (default: 1, or all of mpirun's)"
    )
    add("--pp", type=int, default=1, metavar="N", help="pipeline stages of --tp ranks (default: 1)")
    add("--dtype", help="mixed, float32, float16 or bfloat16 (default: by device and checkpoint)")
    add("--kv-dtype", metavar="DTYPE", help="of the KV cache (default: by --dtype)")
    add("--quantize", metavar="FORMAT", help="int8 or int4: convert the weights as they are loaded")
    add("--adapter", metavar="ID_OR_FOLDER", help="a LoRA adapter for the model")
    add("--context-length", type=int, metavar="N", help="the most tokens (default: the model's)")
    add("--cache-tokens", type=int, metavar="N", help="the KV cache's size (default: by memory)")
    add(
        "--speculate",
        action=argparse.BooleanOptionalAction,
        help="check guessed tokens in each step (default: on the CPU, but not in bench)",
    )
    add("--draft", metavar="ID_OR_FOLDER", help="a smaller model that makes the guesses")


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
    add("--json-schema", metavar="FILE_OR_JSON", help="write JSON that follows this schema")
    add("--regex", metavar="PATTERN", help="write a text that matches this")
    add("--grammar", metavar="FILE_OR_TEXT", help="write a text of this Lark grammar")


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
        pp=arguments.pp,
        kv_dtype=arguments.kv_dtype,
        quantize=arguments.quantize,
        adapter=arguments.adapter,
        context_length=arguments.context_length,
        cache_tokens=arguments.cache_tokens,
        speculate=arguments.speculate,
        draft=arguments.draft,
    )


def sampling(arguments: argparse.Namespace) -> dict[str, Any]:
    """The checked keyword arguments of `Model.generate`."""
    from infini.llm._requests.options import Options

    biases = arguments.logit_bias and dict(arguments.logit_bias)
    read = {
        "logit_bias": biases,
        "json_schema": _file_or_text(arguments.json_schema, "{"),
        "grammar": _file_or_text(arguments.grammar, ":"),
    }
    return vars(Options.among(vars(arguments) | read))


def _file_or_text(value: str | None, sign_of_text: str) -> str | None:
    # Unlike `Path.exists`, this takes a text that is too long for a name.
    if value is None or (sign_of_text in value and not os.path.exists(value)):  # noqa: PTH110
        return value
    return console.read_file(Path(value))
