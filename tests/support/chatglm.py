"""Checkpoints laid out as ChatGLM3's are, which Transformers cannot write."""

import io
import json

import torch
from safetensors.torch import save_file

_RENAMED = {
    "model.embed_tokens": "transformer.embedding.word_embeddings",
    "model.layers": "transformer.encoder.layers",
    "model.norm": "transformer.encoder.final_layernorm",
    "lm_head": "transformer.output_layer",
    "self_attn.q_proj": "self_attention.query_key_value",
    "self_attn.o_proj": "self_attention.dense",
    "gate_up_proj": "dense_h_to_4h",
    "down_proj": "dense_4h_to_h",
}


def save_as_chatglm(folder, model):
    """Renames and fuses the weights of one of Transformers' `glm` models."""
    weights, config = model.state_dict(), model.config
    for name in [name for name in weights if "q_proj" in name]:
        others = [weights.pop(name.replace("q_proj", other)) for other in ("k_proj", "v_proj")]
        weights[name] = torch.cat([weights[name], *others])
    for old, new in _RENAMED.items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    weights["transformer.rotary_pos_emb.inv_freq"] = torch.ones(config.head_dim // 4)
    save_file(weights, folder / "model.safetensors")
    settings = {
        "model_type": "chatglm",
        "add_bias_linear": False,
        "add_qkv_bias": config.attention_bias,
        "apply_query_key_layer_scaling": True,
        "apply_residual_connection_post_layernorm": False,
        "eos_token_id": 2,
        "ffn_hidden_size": config.intermediate_size,
        "hidden_size": config.hidden_size,
        "kv_channels": config.head_dim,
        "layernorm_epsilon": config.rms_norm_eps,
        "multi_query_attention": True,
        "multi_query_group_num": config.num_key_value_heads,
        "num_attention_heads": config.num_attention_heads,
        "num_layers": config.num_hidden_layers,
        "original_rope": True,
        "padded_vocab_size": config.vocab_size,
        "post_layer_norm": True,
        "quantization_bit": 0,
        "rmsnorm": True,
        "rope_ratio": config.rope_parameters["rope_theta"] / 1e4,
        "seq_length": config.max_position_embeddings,
    }
    (folder / "config.json").write_text(json.dumps(settings))


def save_sentencepiece(folder, size):
    """Trains a lossless vocabulary of that size, in which most characters take several bytes."""
    import sentencepiece

    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the people of the world say hello", "你好 to the other people"]),
        model_writer=file,
        model_type="bpe",
        vocab_size=size,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(file.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
