"""The tiny models of `infini selftest`. Among them they have every kind of layer."""

from typing import Any

_SHAPE = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "vocab_size": 160,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e4,
    "tie_word_embeddings": True,
}
_WINDOWS = {"sliding_window": 19, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}

# By the layers that each is there for.
CONFIGS: dict[str, dict[str, Any]] = {
    "attention and MLP": _SHAPE | {"model_type": "llama"},
    "windows, sinks and experts": _SHAPE
    | _WINDOWS
    | {"model_type": "gpt_oss", "num_local_experts": 4, "num_experts_per_tok": 2},
    "shared caches and per-layer inputs": _SHAPE
    | _WINDOWS
    | _EXPERTS
    | {
        "model_type": "gemma4_text",
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "global_head_dim": 32,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 16,
        "vocab_size_per_layer_input": 160,
        "final_logit_softcapping": 30.0,
        "enable_moe_block": True,
        "top_k_experts": 2,
    },
    "latent attention and grouped experts": _SHAPE
    | _EXPERTS
    | {
        "model_type": "deepseek_v3",
        "num_key_value_heads": 4,
        "first_k_dense_replace": 1,
        "n_routed_experts": 8,
        "n_group": 2,
        "topk_group": 1,
        "n_shared_experts": 1,
        "kv_lora_rank": 32,
        "q_lora_rank": 32,
        "qk_nope_head_dim": 16,
        "qk_rope_head_dim": 16,
        "v_head_dim": 16,
        "head_dim": 16,
    },
    "recurrent state, streams, n-grams and an indexer": _SHAPE
    | _EXPERTS
    | {
        "model_type": "qwen4_moe_text",
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "shared_expert_intermediate_size": 32,
        "hc_count": 2,
        "hc_lowrank": 16,
        # Many, so that no two groups tie at a score of 0.
        "indexer_n_heads": 24,
        "indexer_head_dim": 32,
        "indexer_budget": 24,
        "ple_layer_ids": [1],
        "ple_embed_dim": 32,
        "heads_per_ngram": 2,
        "ngram_vocab_size_base": 100,
        "make_ngram_vocab_size_divisible_by": 8,
        "eos_token_id": 2,
    },
}
