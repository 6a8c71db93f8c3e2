"""The model families. Each is a file named by its `model_type`, which composes layers."""

import importlib
import pkgutil
from dataclasses import replace

from .._files.settings import Settings
from .._specs.layers import Attention, Branch
from .._specs.stack import Stack

_TYPES = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
# What a multimodal checkpoint's outer config says of the whole.
_OF_THE_WHOLE = (
    *("model_type", "architectures", "tie_word_embeddings", "eos_token_id"),
    *("quantization_config", "quantization", "transformers_weights", "tokenizer_class"),
)


def text_config(config: Settings) -> Settings:
    """The decoder's keys. Its own type and end token are also there, after `text_`."""
    if config.get("text_config") is None:
        return config
    inner = config.section("text_config")
    outer = {key: config.values[key] for key in _OF_THE_WHOLE if key in config.values}
    own = {f"text_{key}": inner.get(key) for key in ("model_type", "eos_token_id")}
    values = {**own, **inner.values, **outer}
    return Settings(config.origin, dict.fromkeys(inner.nulls) | values)


def describe(config: Settings, context: int | None = None) -> Stack:
    """`context` replaces the config's as a limit, and changes no logit."""
    if (name := config.get("model_type")) is None:
        raise ValueError(f"{config.origin}: model_type is missing")
    if (name := str(name).removesuffix("_text")) not in _TYPES:
        config.choice("model_type", *_TYPES)
    config.choice("is_causal", True)
    stack: Stack = importlib.import_module(f".{name}", __name__).describe(config)
    context = context or stack.context
    branches = tuple(_without_idle_window(branch, context) for branch in stack.branches)
    return replace(stack, context=context, branches=branches)


def _without_idle_window(branch: Branch, context: int) -> Branch:
    """Without one, prefixes are found to the token."""
    layer = branch.layer
    if isinstance(layer, Attention) and layer.window is not None and layer.window >= context:
        return replace(branch, layer=replace(layer, window=None))
    return branch
