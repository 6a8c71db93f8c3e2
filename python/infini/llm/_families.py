"""The model families: how each spells its config and names its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from . import _rotary
from ._architecture import Architecture, TensorNames
from ._settings import Settings

_LARGEST_HEAD = 1 << 16
_FULL, _SLIDING = "full_attention", "sliding_attention"
_QKV = ("query", "key", "value")


@dataclass(frozen=True)
class _Keys:
    """What a family's config calls each number."""

    layers: str = "num_hidden_layers"
    mlp_width: str = "intermediate_size"
    kv_heads: str = "num_key_value_heads"
    head_size: str = "head_dim"
    vocabulary: str = "vocab_size"
    context: str = "max_position_embeddings"
    norm_epsilon: str = "rms_norm_eps"
    rotary_base_factor: str | None = None


@dataclass(frozen=True)
class _Family:
    names: TensorNames
    keys: _Keys = _Keys()
    # What an absent key means.
    defaults: Mapping[str, object] = field(default_factory=dict)
    # The options of which only one value is implemented.
    fixed: Mapping[str, object] = field(default_factory=dict)
    # The projections that have a bias always, and those that have one if a key says so.
    biased: tuple[str, ...] = ()
    biased_if: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # GLM rotates neighbouring pairs, and only the start of a head.
    glm_rotary: bool = False
    # Qwen has a switch for `sliding_window`, and applies it to some layers only.
    qwen_windows: bool = False


def _with_roles(names: TensorNames, **layer: str) -> TensorNames:
    return replace(names, layer={**names.layer, **layer})


_LLAMA = _Family(
    TensorNames(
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
    ),
    fixed={"rope_interleaved": False},
    biased_if={"attention_bias": (*_QKV, "output"), "mlp_bias": ("gate", "up", "down")},
)
_QWEN2 = _Family(
    _LLAMA.names,
    defaults={"max_position_embeddings": 32768},
    biased=_QKV,
    qwen_windows=True,
)
_QWEN3 = _Family(
    _with_roles(_LLAMA.names, query_norm="self_attn.q_norm", key_norm="self_attn.k_norm"),
    defaults={**_QWEN2.defaults, "head_dim": 128},
    biased_if={"attention_bias": (*_QKV, "output")},
    qwen_windows=True,
)
_GLM = _Family(
    _with_roles(_LLAMA.names, gate="mlp.gate_up_proj", up="mlp.gate_up_proj"),
    defaults={
        "num_key_value_heads": 2,
        "head_dim": 128,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1.5625e-7,
        "attention_bias": True,
        "partial_rotary_factor": 0.5,
    },
    biased_if={"attention_bias": _QKV},
    glm_rotary=True,
)
_GLM4 = replace(
    _GLM,
    names=_with_roles(
        _GLM.names,
        attention_output_norm="post_self_attn_layernorm",
        mlp_output_norm="post_mlp_layernorm",
    ),
)
_CHATGLM = _Family(
    TensorNames(
        embedding="transformer.embedding.word_embeddings",
        final_norm="transformer.encoder.final_layernorm",
        head="transformer.output_layer",
        layer_prefix="transformer.encoder.layers",
        layer={
            "attention_norm": "input_layernorm",
            **dict.fromkeys(_QKV, "self_attention.query_key_value"),
            "output": "self_attention.dense",
            "mlp_norm": "post_attention_layernorm",
            **dict.fromkeys(("gate", "up"), "mlp.dense_h_to_4h"),
            "down": "mlp.dense_4h_to_h",
        },
    ),
    _Keys(
        layers="num_layers",
        mlp_width="ffn_hidden_size",
        kv_heads="multi_query_group_num",
        head_size="kv_channels",
        vocabulary="padded_vocab_size",
        context="seq_length",
        norm_epsilon="layernorm_epsilon",
        rotary_base_factor="rope_ratio",
    ),
    defaults={
        "multi_query_attention": False,
        "multi_query_group_num": 1,
        "kv_channels": 128,
        "layernorm_epsilon": 1e-5,
        "partial_rotary_factor": 0.5,
    },
    fixed={
        "position_encoding_2d": False,
        "quantization_bit": 0,
        # Without it, the fused rows are ordered head by head.
        "multi_query_attention": True,
        "add_bias_linear": False,
        "apply_residual_connection_post_layernorm": False,
        "original_rope": True,
        "post_layer_norm": True,
        "pre_seq_len": None,
        "rmsnorm": True,
    },
    biased_if={"add_qkv_bias": _QKV},
    glm_rotary=True,
)
_FAMILIES = {
    "llama": _LLAMA,
    "qwen2": _QWEN2,
    "qwen3": _QWEN3,
    "glm": _GLM,
    "glm4": _GLM4,
    "chatglm": _CHATGLM,
}


def describe(config: Settings, context: int | None = None) -> tuple[Architecture, TensorNames]:
    """`context` replaces the config's as a limit, and changes no logit."""
    if config.get("model_type") is None:
        raise ValueError(f"{config.origin}: model_type is missing")
    family = _FAMILIES[config.choice("model_type", *_FAMILIES)]
    for key in ("quantization_config", "quantization"):  # The second is MLX's.
        if config.get(key):
            raise NotImplementedError(
                f"{config.origin}: {key} is not supported; use unquantised weights"
            )
    config = config.with_defaults(family.defaults)
    config.choice("hidden_act", "silu", "swish")
    config.choice("is_causal", True)
    for key, value in family.fixed.items():
        config.choice(key, value)
    model = _architecture(config, family)
    model = replace(model, context=context or model.context)
    _require_full_attention(config, family, model)
    return model, family.names


def _architecture(config: Settings, family: _Family) -> Architecture:
    keys = family.keys
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    kv_heads = config.count(keys.kv_heads, heads)
    if heads % kv_heads:
        raise ValueError(
            f"{config.origin}: {keys.kv_heads} must divide num_attention_heads ({heads}), "
            f"but is {kv_heads}"
        )
    head_size = config.count(keys.head_size, width // heads)
    if head_size % 2 or head_size > _LARGEST_HEAD:
        raise ValueError(
            f"{config.origin}: {keys.head_size} must be even, up to {_LARGEST_HEAD}, "
            f"but is {head_size}"
        )
    context = config.count(keys.context, 2048)
    base_factor = config.positive(keys.rotary_base_factor, 1) if keys.rotary_base_factor else 1
    switched_on = (
        roles for key, roles in family.biased_if.items() if config.choice(key, False, True)
    )
    return Architecture(
        layers=config.count(keys.layers),
        width=width,
        mlp_width=config.count(keys.mlp_width),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        vocabulary=config.count(keys.vocabulary),
        context=context,
        norm_epsilon=config.real(keys.norm_epsilon, 1e-6),
        rotary_frequencies=_rotary.frequencies(
            config, head_size, context, partial=family.glm_rotary, base_factor=base_factor
        ),
        rotary_interleaved=family.glm_rotary,
        tied_head=config.choice("tie_word_embeddings", False, True),
        biased=frozenset(family.biased).union(*switched_on),
    )


def _require_full_attention(config: Settings, family: _Family, model: Architecture) -> None:
    """A window that no layer has, or that holds the whole context, changes nothing."""
    listed = config.get("layer_types", [])
    kinds = {
        Settings(config.origin, {"layer_types": kind}).choice("layer_types", _FULL, _SLIDING)
        for kind in (listed if isinstance(listed, list) else [listed])
    }
    window, switch = config.get("sliding_window"), ""
    if family.qwen_windows:
        on = config.choice("use_sliding_window", False, True)
        window = config.get("sliding_window", 4096) if on else None
        window = None if "sliding_window" in config.nulls else window
        switch = " with use_sliding_window"
        if not kinds and config.count("max_window_layers", 28, lowest=0) >= model.layers:
            return
    if window is None and _SLIDING in kinds:
        raise NotImplementedError(
            f"{config.origin}: layer_types {_SLIDING} without a sliding_window is not supported"
        )
    if window is None or kinds == {_FULL}:
        return
    if (size := config.count("sliding_window", window)) < model.context:
        raise NotImplementedError(
            f"{config.origin}: sliding_window {size}{switch} is not supported; the model loads "
            f"with a context_length of at most {size}"
        )
