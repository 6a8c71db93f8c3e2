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


@cache
def _rebound(layer: Any, half_split: bool) -> tuple[Callable[..., Any], str]:
    """The forward function of a class of layers with our rotation, and its name for the cache."""
    original = inspect.unwrap(layer.forward)
    rotate = partial(_rotate, original.__globals__[_ROTATION], half_split)
    namespace = original.__globals__ | {_ROTATION: rotate}
    forward = FunctionType(
        original.__code__, namespace, None, original.__defaults__, original.__closure__
    )
    is_renamed = "cache" in inspect.signature(original).parameters
    return forward, "cache" if is_renamed else "past_key_values"


def attention_layer(module: Any, *arguments: Any, half_split: bool, **options: Any) -> Any:
    layer: Any = type(module)
    if not torch.compiler.is_compiling():
        forward, cache_name = _rebound(layer, half_split)
        # Other spellings need the decorators of the original, which rename arguments.
        if cache_name in options:
            return forward(module, *arguments, **options)
    return layer.forward(module, *arguments, **options)
