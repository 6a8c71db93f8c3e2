"""Our rotary kernel inside a Transformers attention layer.

Transformers has no extension point for one model's rotation: the layer calls a function of its
file. So the layer's own code runs, in a copy of that file's namespace that holds ours.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from infini import ops

from ._layers import serves

_ROTATION = "apply_rotary_pos_emb"
# Transformers decorates with `kernels` where that is installed.
_STOCK_PACKAGES = ("transformers.", "kernels.")


def _rotate(
    original: Callable[..., Any], half_split: bool, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor
) -> Any:
    if not serves(q, k, cos, sin):
        return original(q, k, cos, sin)
    batch, _, length, head_size = q.shape
    # Each angle stands twice in a row of `cos` and of `sin`.
    pairs = cos.shape[-1] // 2
    table = torch.cat((cos[..., :pairs], sin[..., :pairs]), dim=-1).flatten(0, 1)
    rows = torch.arange(len(table), device="cpu").view(-1, length).expand(batch, -1).contiguous()
    # The kernel works in place, and a hook may have kept the projections.
    q, k = (x.transpose(1, 2).clone(memory_format=torch.contiguous_format) for x in (q, k))
    ops.rotary_embedding(rows, q, k, table, head_size, half_split)
    return q.transpose(1, 2), k.transpose(1, 2)


def _is_stock(function: Any) -> bool:
    """Whether it is Transformers' own, with every wrapper around it, and not someone's patch."""
    # `functools.wraps` copies `__module__`, but not the globals.
    home = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
    inner = getattr(function, "__wrapped__", None)
    return home.startswith(_STOCK_PACKAGES) and (inner is None or _is_stock(inner))


@cache
def _bare(forward: Any) -> tuple[Any, str] | None:
    """A layer's forward function without decorators, and its name for the cache."""
    if not _is_stock(forward):
        return None
    bare = inspect.unwrap(forward)
    return bare, "cache" if "cache" in inspect.signature(bare).parameters else "past_key_values"


def _rebound(bare: Any, half_split: bool) -> Any:
    """Made for each call, so that it sees what has been patched in the file since the last."""
    rotation = bare.__globals__.get(_ROTATION)
    if not _is_stock(rotation):
        return bare
    namespace = bare.__globals__ | {_ROTATION: partial(_rotate, rotation, half_split)}
    return FunctionType(bare.__code__, namespace, None, bare.__defaults__, bare.__closure__)


def attention_layer(module: Any, *arguments: Any, half_split: bool, **options: Any) -> Any:
    forward = type(module).forward
    if not torch.compiler.is_compiling() and (found := _bare(forward)):
        bare, cache_name = found
        # Other spellings need the decorators of the original, which rename arguments.
        if cache_name in options:
            forward = _rebound(bare, half_split)
    return forward(module, *arguments, **options)
