"""From a file's keys to the config of one of our families.

What the keys leave out is what llama.cpp assumes, or follows from the tensors that are there.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._families._parts import FULL, SLIDING
from .._files.kinds import Purpose
from .._files.settings import Settings
from . import rotation
from .container import Container
from .metadata import Metadata

_Config = dict[str, Any]
_SIGMOID = 2
_LAYERS_OF_GEMMA3_27B = 62
# They change no logit of a text.
_HARMLESS = (
    *("vocab_size", "tensor_data_layout", "attention.layer_norm_epsilon"),
    *("rope.scaling.finetuned", "ple.image_token_id"),
)


class _Model:
    """Reads what all architectures have."""

    def __init__(self, file: Container, keys: Metadata) -> None:
        self.file, self.keys = file, keys
        # The last ones may be for drafting, which the model does not need.
        self.layers = keys.count("block_count") - keys.count("nextn_predict_layers", 0, lowest=0)
        if not 0 < self.layers <= len(file.entries):
            raise ValueError(
                f"{keys.origin}.block_count leaves {self.layers} layers for "
                f"{len(file.entries)} tensors"
            )
        self.width, self.heads = keys.count("embedding_length"), self.size("attention.head_count")
        self.head_size = keys.count("attention.key_length", self.width // max(self.heads, 1))
        self._roles = {name.split(".", 2)[-1] for name in file.entries if name.startswith("blk.")}

    def size(self, key: str, default: int | None = None) -> int:
        return self.keys.of_every_layer(key, self.layers, default)

    def has(self, *roles: str) -> bool:
        """Whether any layer has one of these tensors."""
        return not self._roles.isdisjoint(roles)

    def ends(self) -> _Config:
        return {
            "vocab_size": self.file.entry("token_embd.weight").shape[0],
            "tie_word_embeddings": "output.weight" not in self.file,
            "hidden_size": self.width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "max_position_embeddings": self.keys.count("context_length"),
            "rms_norm_eps": self.keys.real("attention.layer_norm_rms_epsilon"),
            "attention_bias": self.has("attn_q.bias", "attn_qkv.bias", "attn_output.bias"),
        }

    def decoder(self, family: str) -> _Config:
        self.keys.choice("attention.value_length", self.head_size)
        return self.ends() | {
            "model_type": family,
            "num_key_value_heads": self.size("attention.head_count_kv", self.heads),
            "head_dim": self.head_size,
            "intermediate_size": self.size("feed_forward_length", 0),
            "mlp_bias": self.has("ffn_up.bias", "ffn_down.bias"),
            "rope_parameters": rotation.section(self.file, self.keys, self.head_size),
        }

    def window(self) -> _Config:
        return {"sliding_window": self.keys.count("attention.sliding_window", 0, lowest=0) or None}

    def layer_types(self, period: int | None) -> list[str]:
        """The pattern is a flag for each layer, or says how often one has no window."""
        key = "attention.sliding_window_pattern"
        slides = self.keys.by_layer(key, self.layers, period)
        if not isinstance(self.keys.get(key), list):
            slides = [each == 0 or (index + 1) % each for index, each in enumerate(slides)]
        return [SLIDING if each and self.window()["sliding_window"] else FULL for each in slides]

    def experts(self) -> _Config:
        return {
            "num_local_experts": self.keys.count("expert_count"),
            "num_experts_per_tok": self.size("expert_used_count"),
        }

    def narrow_experts(self) -> _Config:
        return self.experts() | {"moe_intermediate_size": self.size("expert_feed_forward_length")}

    def grouped_experts(self) -> _Config:
        keys = self.keys
        keys.choice("expert_gating_func", _SIGMOID)
        return self.narrow_experts() | {
            "first_k_dense_replace": keys.count("leading_dense_block_count", 0, lowest=0),
            "n_shared_experts": keys.count("expert_shared_count", 0, lowest=0),
            "n_group": keys.get("expert_group_count") or 1,
            "topk_group": keys.get("expert_group_used_count") or 1,
            "routed_scaling_factor": keys.get("expert_weights_scale") or 1,
            "norm_topk_prob": keys.flag("expert_weights_norm"),
        }


def _llama(model: _Model) -> _Config:
    if model.keys.get("expert_count"):
        return model.decoder("mixtral") | model.window() | model.experts()
    return model.decoder("llama") | model.window()


def _mistral3(model: _Model) -> _Config:
    config, keys = model.decoder("ministral3") | model.window(), model.keys
    config["rope_parameters"] |= {
        "llama_4_scaling_beta": keys.real("attention.temperature_scale", 0),
        "mscale": 1,
        "mscale_all_dim": keys.real("rope.scaling.yarn_log_multiplier", 0),
    }
    return config


def _smollm3(model: _Model) -> _Config:
    config = model.decoder("smollm3")
    if model.keys.get("attention.rope_pattern") is not None:
        config["no_rope_layers"] = model.keys.by_layer("attention.rope_pattern", model.layers)
    return config


def _granite(model: _Model) -> _Config:
    keys, has_experts = model.keys, bool(model.keys.get("expert_count"))
    rotates = keys.flag("rope.scaling.finetuned", True)
    shared = keys.count("expert_shared_feed_forward_length", 0, lowest=0)
    # Granite 4 has the sizes of Mamba's layers, even where it has no such layer.
    is_fourth = shared > 0 and (has_experts or "ssm.conv_kernel" in keys.values)
    keys.ignore("ssm.")
    if not is_fourth:
        keys.choice("rope.scaling.finetuned", True)
    family = "granitemoehybrid" if is_fourth else "granitemoe" if has_experts else "granite"
    return {
        **model.decoder(family),
        **(model.experts() if has_experts else {"num_local_experts": 0}),
        "layer_types": [FULL] * model.layers,
        "shared_intermediate_size": shared,
        "position_embedding_type": "rope" if rotates else "nope",
        "attention_multiplier": keys.get("attention.scale") or model.head_size**-0.5,
        "embedding_multiplier": keys.get("embedding_scale") or 1,
        "residual_multiplier": keys.get("residual_scale") or 1,
        "logits_scaling": keys.get("logit_scale") or 1,
    }


def _phi3(model: _Model) -> _Config:
    config = model.decoder("phi3") | model.window()
    key = "original_max_position_embeddings"
    return config | {key: config["rope_parameters"].get(key, config["max_position_embeddings"])}


def _qwen3_moe(model: _Model) -> _Config:
    model.keys.ignore("expert_shared_feed_forward_length")  # Its tensors would be refused.
    return model.decoder("qwen3_moe") | model.narrow_experts() | {"norm_topk_prob": True}


def _qwen3_5(model: _Model, family: str = "qwen3_5") -> _Config:
    keys, heads = model.keys, model.keys.count("ssm.time_step_rank")
    keys.ignore("rope.dimension_sections")  # They agree for a text.
    config = model.decoder(family) | {
        "partial_rotary_factor": 1,
        "full_attention_interval": keys.get("full_attention_interval"),
        "linear_conv_kernel_dim": keys.count("ssm.conv_kernel"),
        "linear_key_head_dim": keys.count("ssm.state_size"),
        "linear_value_head_dim": keys.count("ssm.inner_size") // heads,
        "linear_num_key_heads": keys.count("ssm.group_count"),
        "linear_num_value_heads": heads,
    }
    if keys.get("attention.recurrent_layers") is not None:
        recurs = keys.by_layer("attention.recurrent_layers", model.layers)
        config["layer_types"] = ["linear_attention" if each else FULL for each in recurs]
    return config


def _qwen3_5_moe(model: _Model, family: str = "qwen3_5_moe") -> _Config:
    shared = {"shared_expert_intermediate_size": model.size("expert_shared_feed_forward_length")}
    return _qwen3_5(model, family) | model.narrow_experts() | shared


def _qwen4(model: _Model) -> _Config:
    keys = model.keys
    config = _qwen3_5_moe(model, "qwen4_moe") | {
        "output_gate_type": "sigmoid",
        "hc_count": keys.count("hyper_connection.count"),
        "hc_lowrank": keys.count("hyper_connection.low_rank"),
        "indexer_n_heads": keys.count("attention.indexer.head_count"),
        "indexer_head_dim": keys.count("attention.indexer.key_length"),
        "indexer_budget": keys.count("attention.indexer.top_k"),
        "indexer_compress_ratio": max(keys.by_layer("attention.compress_ratios", model.layers)),
    }
    if not (layers := keys.integers("ple.layers")):
        return config
    keys.choice("ple.layers", layers[:1])
    table, sizes = model.file.entry("per_layer_token_embd.weight"), "ple.head_vocab_sizes"
    if not (rows := keys.integers(sizes)) or sum(rows) > table.shape[0]:
        raise ValueError(f"{keys.origin}.{sizes} must fit {table.name}, but is {rows!r:.60}")
    keys.choice("ple.head_offsets", [sum(rows[:head]) for head in range(min(len(rows), 1024))])
    keys.choice("embedding_length_per_layer_input", table.shape[-1])
    return config | {
        "ple_layer_ids": [layers[0] + 1],
        "ple_embed_dim": table.shape[-1] * len(rows),
        "ple_conv_kernel_size": keys.count("ple.conv_kernel"),
        "ple_layer_multipliers": keys.integers("ple.layer_multipliers"),
        "ple_head_vocab_sizes": rows,
        "ngram_size": keys.count("ple.ngram_size"),
        "heads_per_ngram": keys.count("ple.heads_per_ngram"),
        "ngram_vocab_size_base": rows[0],
        "make_ngram_vocab_size_divisible_by": table.shape[0],
        "text_eos_token_id": keys.count("ple.eos_token_id", lowest=0),
    }


def _glm(model: _Model, family: str = "glm") -> _Config:
    return model.decoder(family) | {"partial_rotary_factor": 1}


def _glm4_moe(model: _Model) -> _Config:
    model.keys.ignore("rope.dimension_sections")
    norms = {"use_qk_norm": model.has("attn_q_norm.weight")}
    return _glm(model, "glm4_moe") | model.grouped_experts() | norms


def _gpt_oss(model: _Model) -> _Config:
    config = model.decoder("gpt_oss") | model.window() | model.experts()
    # Earlier files do not say so.
    config["rope_parameters"]["truncate"] = model.keys.flag("rope.scaling.yarn_truncate")
    channels = model.size("expert_feed_forward_length")
    return config | {"layer_types": model.layer_types(2), "intermediate_size": channels}


def _with_gemmas_layers(model: _Model, config: _Config, period: int | None) -> _Config:
    local = {"rope_theta": model.keys.positive("rope.freq_base_swa", 1e4)}
    return {
        **config,
        **model.window(),
        "layer_types": model.layer_types(period),
        "rope_parameters": {FULL: config["rope_parameters"], SLIDING: local},
        "final_logit_softcapping": model.keys.get("final_logit_softcapping"),
    }


def _gemma3(model: _Model) -> _Config:
    is_largest = model.layers == _LAYERS_OF_GEMMA3_27B
    scalar = model.width // max(model.heads, 1) if is_largest else model.head_size
    config = model.decoder("gemma3") | {"query_pre_attn_scalar": scalar}
    return _with_gemmas_layers(model, config, 6)


def _gemma4(model: _Model) -> _Config:
    keys, file, layers = model.keys, model.file, model.layers
    local_size = keys.count("attention.key_length_swa")
    keys.choice("attention.value_length", model.head_size)
    for key in ("attention.value_length_swa", "rope.dimension_count_swa"):
        keys.choice(key, local_size)
    config = model.ends() | {"rope_parameters": rotation.section(file, keys, model.head_size)}
    config = _with_gemmas_layers(model, config, None)
    if (kinds := config["layer_types"])[-1] != FULL:
        raise NotImplementedError(
            f"{keys.origin}.attention.sliding_window_pattern gives the last layer a window, which "
            "is not supported"
        )
    kv_heads = keys.by_layer("attention.head_count_kv", layers, model.heads)
    sizes = [model.head_size if kind == FULL else local_size for kind in kinds]
    channels, full = keys.by_layer("feed_forward_length", layers), f"blk.{kinds.index(FULL)}"
    config |= {
        "model_type": "gemma4",
        "num_key_value_heads": kv_heads[0],
        "per_layer_config": {
            str(i): {"head_dim": sizes[i], "num_key_value_heads": kv_heads[i]}
            for i in range(layers)
        },
        "attention_k_eq_v": f"{full}.attn_k.weight" in file and f"{full}.attn_v.weight" not in file,
        "num_kv_shared_layers": keys.count("attention.shared_kv_layers", 0, lowest=0),
        "intermediate_size": channels[0],
        "use_double_wide_mlp": channels[-1] != channels[0],
        "hidden_size_per_layer_input": keys.count("embedding_length_per_layer_input", 0, lowest=0),
        "vocab_size_per_layer_input": config["vocab_size"],
    }
    if not model.has("ffn_gate_inp.weight"):
        keys.ignore("expert_")
        return config
    return config | {
        "enable_moe_block": True,
        "num_experts": keys.count("expert_count"),
        "top_k_experts": model.size("expert_used_count"),
        "moe_intermediate_size": model.size("expert_feed_forward_length"),
    }


def _deepseek(model: _Model) -> _Config:
    keys, rotated = model.keys, model.keys.count("rope.dimension_count")
    if not model.has("exp_probs_b.bias"):
        raise NotImplementedError(
            f"{model.file.origin} has no exp_probs_b: it routes as DeepSeek V2 does, which is not "
            "supported"
        )
    keys.ignore("attention.head_count_kv")
    # Earlier files have a head's sizes under the plain keys.
    key_size, value_size = (
        keys.count(f"attention.{each}_length_mla", keys.count(f"attention.{each}_length"))
        for each in ("key", "value")
    )
    weight = round(10 * keys.real("rope.scaling.yarn_log_multiplier", 0), 6)
    rotary = rotation.section(model.file, keys, rotated)
    return {
        **model.ends(),
        **model.grouped_experts(),
        "model_type": "deepseek_v3",
        "intermediate_size": model.size("feed_forward_length"),
        "kv_lora_rank": keys.count("attention.kv_lora_rank"),
        "q_lora_rank": keys.get("attention.q_lora_rank") or None,
        "qk_rope_head_dim": rotated,
        "qk_nope_head_dim": key_size - rotated,
        "v_head_dim": value_size,
        "rope_parameters": rotary | {"mscale": weight, "mscale_all_dim": weight},
    }


class Architecture(NamedTuple):
    configure: Callable[[_Model], _Config]
    # Rows i and i + D/2 of each head of queries and keys are neighbours in the file.
    pairs_rows: bool = False


_ARCHITECTURES = {
    "chatglm": Architecture(_glm),
    "deepseek2": Architecture(_deepseek),
    "gemma3": Architecture(_gemma3),
    "gemma4": Architecture(_gemma4),
    "glm4": Architecture(lambda model: _glm(model, "glm4")),
    "glm4moe": Architecture(_glm4_moe),
    "gpt-oss": Architecture(_gpt_oss),
    "granite": Architecture(_granite, pairs_rows=True),
    "granitemoe": Architecture(_granite, pairs_rows=True),
    "llama": Architecture(_llama, pairs_rows=True),
    "mistral3": Architecture(_mistral3, pairs_rows=True),
    "phi3": Architecture(_phi3),
    "qwen2": Architecture(lambda model: model.decoder("qwen2")),
    "qwen3": Architecture(lambda model: model.decoder("qwen3")),
    "qwen35": Architecture(_qwen3_5),
    "qwen35moe": Architecture(_qwen3_5_moe),
    "qwen3moe": Architecture(_qwen3_moe),
    "qwen4exp": Architecture(_qwen4),
    "smollm3": Architecture(_smollm3, pairs_rows=True),
}


def configure(file: Container) -> tuple[Settings, Architecture]:
    general = Metadata(file.origin, file.keys, "general")
    general.choice("type", "model")
    if general.get("architecture") is None:
        raise ValueError(f"{general.origin}.architecture is missing")
    architecture = _ARCHITECTURES[name := general.choice("architecture", *_ARCHITECTURES)]
    # Its weights are rotated, and so would the activations have to be.
    Metadata(file.origin, file.keys, "prism").refuse_the_rest()
    keys = Metadata(file.origin, file.keys, name)
    if keys.get("pooling_type"):
        kind = f"an embedding model or a reranker ({name}.pooling_type)"
        raise Purpose(file.origin, kind).refusal()
    keys.choice("attention.causal", True)
    keys.ignore(*_HARMLESS)
    config = architecture.configure(_Model(file, keys))
    keys.refuse_the_rest()
    return Settings(file.origin, config), architecture
