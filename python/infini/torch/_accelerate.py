"""Putting our kernels into a Transformers model."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from torch import nn

from ._weak_method import override

_Model = TypeVar("_Model", bound=nn.Module)

# By `model_type`: the prefix of the family's classes, and whether it has the layout of dense GLM
# models: gate and up fused, and neighbours rotated together.
_FAMILIES = {
    "llama": ("Llama", False),
    "qwen2": ("Qwen2", False),
    "qwen2_moe": ("Qwen2Moe", False),
    "qwen3": ("Qwen3", False),
    "qwen3_moe": ("Qwen3Moe", False),
    "glm": ("Glm", True),
    "glm4": ("Glm4", True),
    "glm4_moe": ("Glm4Moe", False),
}


def accelerate(model: _Model) -> _Model:
    """Makes a Transformers Llama, Qwen or GLM model run on our kernels, in place, and returns it.

    Weights are shared. Calls that need gradients, or are not on the CPU, run the original code.
    """
    from . import _layers, _rotary

    config: Any = getattr(model, "config", None)
    family = getattr(config, "model_type", None)
    if family not in _FAMILIES:
        raise ValueError(
            f"model must be a Transformers model whose model_type is one of "
            f"{', '.join(_FAMILIES)}, but is a {type(model).__name__} with model_type {family!r}"
        )
    prefix, is_glm = _FAMILIES[family]
    forwards: dict[str, Callable[..., Any]] = {
        f"{prefix}RMSNorm": _layers.rms_norm,
        f"{prefix}MLP": _layers.fused_mlp if is_glm else _layers.mlp,
        f"{prefix}Attention": partial(_rotary.attention_layer, half_split=not is_glm),
    }
    # Any other was chosen for something of its own, such as returning the weights.
    if config._attn_implementation == "sdpa":
        cast(Any, model).set_attn_implementation("infini")
    for module in model.modules():
        kind = type(module)
        forward: Callable[..., Any] | None = _layers.linear if kind is nn.Linear else None
        if kind.__module__.startswith("transformers.models."):
            forward = forwards.get(kind.__name__)
        # A module with a `forward` of its own has been changed already, by us or by another.
        if forward is not None and "forward" not in vars(module):
            override(module, "forward", forward)
        if hasattr(kind, "init_continuous_batching"):
            override(module, "init_continuous_batching", _layers.init_continuous_batching)
    return model
