from dataclasses import replace

from .._files.settings import Settings
from .._specs.layers import Branch, LatentAttention
from .._specs.parts import Linear, Norm, Rotary, View, Weight
from .._specs.stack import Stack
from . import _experts, _rotary
from ._parts import Keys, Parts, linear

# Of all layers. The largest models have an eighth of it.
_MOST_HEADS = 1 << 16
_DEFAULTS = {
    "max_position_embeddings": 4096,
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "rope_interleave": True,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "n_group": 8,
    "topk_group": 4,
    "num_experts_per_tok": 8,
    "first_k_dense_replace": 3,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}


def describe(config: Settings) -> Stack:
    parts = Parts(config, _DEFAULTS, Keys(head_size="qk_rope_head_dim"))
    rotary = parts.rotary(interleaved=parts.flag("rope_interleave"))

    def block(index: int) -> tuple[Branch, ...]:
        at = f"model.layers.{index}"
        mixer = _attention(parts, f"{at}.self_attn", rotary)
        return parts.pre_norm(at, mixer, _experts.of_deepseek(parts, f"{at}.mlp", index))

    return replace(parts.stack(block), spare=_experts.predicting_layer(parts))


def _attention(parts: Parts, at: str, rotary: Rotary) -> LatentAttention:
    config, width, bias = parts.config, parts.width, parts.flag("attention_bias")
    heads = parts.bounded("num_attention_heads", _MOST_HEADS // parts.layers)
    latent = parts.even("kv_lora_rank")
    plain, value = config.count("qk_nope_head_dim"), config.count("v_head_dim")
    low, query_size = parts.unless_null("q_lora_rank"), plain + parts.head_size
    section, gain = _rotary.section_of(config), 1.0
    if _rotary.kind_of(section) != "default" and (weight := section.real("mscale_all_dim", 0)):
        gain = _rotary.yarn_gain(section.positive("factor"), weight)

    def norm(name: str, size: int) -> Norm:
        return Norm(Weight(f"{at}.{name}_a_layernorm.weight", (size,)), 1e-6)

    def of_head(head: int, first_row: int, shape: tuple[int, int], *strides: int) -> Linear:
        """The tensor has each head's rows for its key, and then those for its value."""
        name, row = f"{at}.kv_b_proj.weight", head * (plain + value) + first_row
        view = View(name, (heads * (plain + value), latent), row * latent, *strides)
        return Linear(Weight(f"{name}[{row}]", shape, views=(view,)))

    return LatentAttention(
        plain_size=plain,
        query_down=linear(f"{at}.q_a_proj", low, width, bias) if low else None,
        query_norm=norm("q", low) if low else None,
        query=linear(f"{at}.q_b_proj" if low else f"{at}.q_proj", heads * query_size, low or width),
        latent=linear(f"{at}.kv_a_proj_with_mqa", latent + parts.head_size, width, bias),
        latent_norm=norm("kv", latent),
        into_latent=tuple(of_head(head, 0, (latent, plain), 1, latent) for head in range(heads)),
        out_of_latent=tuple(of_head(head, plain, (value, latent)) for head in range(heads)),
        output=linear(f"{at}.o_proj", width, heads * value, bias),
        rotary=rotary,
        scale=gain**2 / query_size**0.5,
    )
