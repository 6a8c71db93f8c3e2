"""The model families: how each spells its config and names its tensors."""

from collections.abc import Callable

from . import _rotary
from ._architecture import Architecture, TensorNames
from ._settings import Settings

_LLAMA_NAMES = TensorNames(
    embedding="model.embed_tokens",
    final_norm="model.norm",
    head="lm_head",
    layer_prefix="model.layers",
    layer={
        "attention_norm": "input_layernorm",
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "output": "self_attn.o_proj",
        "mlp_norm": "post_attention_layernorm",
        "gate": "mlp.gate_proj",
        "up": "mlp.up_proj",
        "down": "mlp.down_proj",
    },
)
_LARGEST_HEAD = 1 << 16


def _llama(config: Settings) -> Architecture:
    config.choice("hidden_act", "silu", "swish")
    config.choice("is_causal", True)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise ValueError(
            f"{config.origin}: num_key_value_heads must divide num_attention_heads ({heads}), "
            f"but is {kv_heads}"
        )
    head_size = config.count("head_dim", width // heads)
    if head_size % 2 or head_size > _LARGEST_HEAD:
        raise ValueError(
            f"{config.origin}: head_dim must be even, up to {_LARGEST_HEAD}, but is {head_size}"
        )
    context = config.count("max_position_embeddings", 2048)
    if config.count("sliding_window", context) < context:
        config.choice("sliding_window", None)
    biased: set[str] = set()
    if config.choice("attention_bias", False, True):
        biased |= {"query", "key", "value", "output"}
    if config.choice("mlp_bias", False, True):
        biased |= {"gate", "up", "down"}
    return Architecture(
        layers=config.count("num_hidden_layers"),
        width=width,
        mlp_width=config.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        vocabulary=config.count("vocab_size"),
        context=context,
        norm_epsilon=config.real("rms_norm_eps", 1e-6),
        rotary_frequencies=_rotary.frequencies(config, head_size, context),
        tied_head=config.choice("tie_word_embeddings", False, True),
        biased=frozenset(biased),
    )


_FAMILIES: dict[str, tuple[Callable[[Settings], Architecture], TensorNames]] = {
    "llama": (_llama, _LLAMA_NAMES),
}


def describe(config: Settings) -> tuple[Architecture, TensorNames]:
    if config.get("model_type") is None:
        raise ValueError(f"{config.origin}: model_type is missing")
    read, names = _FAMILIES[config.choice("model_type", *_FAMILIES)]
    if config.get("quantization_config"):
        raise NotImplementedError(
            f"{config.origin}: quantization_config is not supported; use unquantised weights"
        )
    return read(config), names
