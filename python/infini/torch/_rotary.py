"""Our rotary kernel inside a Transformers attention layer.

Transformers has no extension point for one model's rotation: the layer calls a function of its
file. So the layer's own code runs, in a copy of that file's namespace that holds ours.
"""

import inspect
from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from infini import ops

from ._layers import serves

_ROTATION = "apply_rotary_pos_emb"
# Transformers decorates with `kernels` where that is installed.
_STOCK_PACKAGES = ("transformers.", "kernels.")


@lru_cache(maxsize=1)
def _rows(tables: int, batch: int, length: int) -> Tensor:
    """Each token's row, where there is a table for each sequence or one for all."""
    rows = torch.arange(tables * length, device="cpu").view(tables, length)
    return rows.expand(batch, length).contiguous()


def _rotate(
    original: Callable[..., Any], half_split: bool, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor
) -> Any:
    batch, _, length, head_size = q.shape
    if not serves(q, k, cos, sin) or cos.shape[1:-1] != (length,) or sin.shape != cos.shape:
        return original(q, k, cos, sin)
    tables, _, width = cos.shape
    # Each angle stands twice in a row, so the second half of `cos` and the first half of `sin`
    # form the kernel's row.
    both = torch.cat((cos, sin), dim=-1).contiguous()
    table = both.as_strided((tables * length, width), (2 * width, 1), width // 2)
    # The kernel works in place, and a hook may have kept the projections.
    q, k = q.clone(), k.clone()
    rows = _rows(tables, batch, length)
    ops.rotary_embedding(rows, q.transpose(1, 2), k.transpose(1, 2), table, head_size, half_split)
    return q, k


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
