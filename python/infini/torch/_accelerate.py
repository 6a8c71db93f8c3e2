"""Putting our kernels into a Transformers model."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from torch import nn

_Model = TypeVar("_Model", bound=nn.Module)

# By `model_type`: the prefix of the family's classes, and whether it fuses gate and up.
_FAMILIES = {
    "llama": ("Llama", False),
    "qwen2": ("Qwen2", False),
    "qwen3": ("Qwen3", False),
    "glm": ("Glm", True),
    "glm4": ("Glm4", True),
}


def _use_our_attention(model: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    from ._layers import attention

    AttentionInterface.register("infini", attention)
    AttentionMaskInterface.register("infini", sdpa_mask)
    # Any other was chosen for something of its own, such as returning the weights.
    if model.config._attn_implementation == "sdpa":
        model.set_attn_implementation("infini")


def accelerate(model: _Model) -> _Model:
    """Makes a Transformers Llama, Qwen or GLM model run on our kernels, in place, and returns it.

    Weights are shared. Calls that need gradients, or are not on the CPU, run the original code.
    """
    from . import _layers

    config: Any = getattr(model, "config", None)
    family = getattr(config, "model_type", None)
    if family not in _FAMILIES:
        raise ValueError(
            f"model must be a Transformers model whose model_type is one of "
            f"{', '.join(_FAMILIES)}, but is a {type(model).__name__} with model_type {family!r}"
        )
    prefix, fused = _FAMILIES[family]
    forwards: dict[str, Callable[..., Any]] = {f"{prefix}RMSNorm": _layers.rms_norm}
    if config.hidden_act in ("silu", "swish"):
        forwards[f"{prefix}MLP"] = _layers.fused_mlp if fused else _layers.mlp
    _use_our_attention(model)
    for module in model.modules():
        kind = type(module)
        forward: Callable[..., Any] | None = _layers.linear if kind is nn.Linear else None
        if kind.__module__.startswith("transformers.models."):
            forward = forwards.get(kind.__name__)
        # A module with a `forward` of its own has been changed already, by us or by another.
        if forward is not None and "forward" not in vars(module):
            module.forward = partial(forward, module)
    return model
