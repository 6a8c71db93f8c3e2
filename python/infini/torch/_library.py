"""The operators as `torch.ops.infini.*`."""

import json
from pathlib import Path

import torch

from infini import get_prefix, ops


def _nothing(*args: object) -> None:
    """Every operator writes into its arguments, so tracing has no result to describe."""


def _define(operator: str, overload: str, signature: str, written: list[str]) -> None:
    def kernel(*args: object) -> None:
        getattr(ops, operator)(*args)

    name = f"infini::{operator}.{overload}".removesuffix(".default")
    definition = torch.library.custom_op(name, kernel, mutates_args=written, schema=signature)
    definition.register_fake(_nothing)


def register_operators() -> None:
    for entry in json.loads(Path(get_prefix(), "_torch_schemas.json").read_bytes()):
        _define(**entry)
