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
    add("--dtype", help="of activations: float32, float16 or bfloat16 (default: the device's)")
    add("--kv-dtype", metavar="DTYPE", help="of the KV cache (default: that of activations)")
    add("--quantize", metavar="FORMAT", help="int8 or int4: convert the weights as they are loaded")


def add_sampling(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--max-new-tokens", type=int, default=512, metavar="N", help="(default: 512)")
    add("--temperature", type=float, metavar="T", help="0 is greedy (default: the model's)")
    add("--top-k", type=int, metavar="K", help="0 keeps every token (default: the model's)")
    add("--top-p", type=float, metavar="P", help="1 keeps every token (default: the model's)")
    add("--seed", type=int, metavar="S", help="repeats a sampled answer")


def load(arguments: argparse.Namespace, tp: int) -> Model:
    from infini.llm import Model

    return Model.load(
        arguments.model,
        arguments.device,
        tp,
        arguments.dtype,
        kv_dtype=arguments.kv_dtype,
        quantize=arguments.quantize,
    )


def sampling(arguments: argparse.Namespace) -> dict[str, Any]:
    """The checked keyword arguments of `Model.generate`."""
    from infini.llm._options import Options

    options = {
        name: getattr(arguments, name)
        for name in ("max_new_tokens", "temperature", "top_k", "top_p", "seed")
    }
    Options(**options)
    return options
