"""Saves a small random Llama in a folder, and prints a prompt with its greedy continuation.

It runs in the environment under test, so it uses only what the package depends on.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tokenizers
from safetensors.numpy import save_file

WORDS, WIDTH, MLP, LAYERS, HEADS, KV_HEADS, HEAD = 97, 64, 136, 2, 4, 2, 16
EPSILON, THETA = 1e-5, 10000.0
CONFIG = {
    "model_type": "llama",
    "vocab_size": WORDS,
    "hidden_size": WIDTH,
    "intermediate_size": MLP,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "max_position_embeddings": 128,
    "rms_norm_eps": EPSILON,
    "rope_theta": THETA,
    "tie_word_embeddings": False,
}
LAYER = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (HEADS * HEAD, WIDTH),
    "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (MLP, WIDTH),
    "mlp.up_proj": (MLP, WIDTH),
    "mlp.down_proj": (WIDTH, MLP),
}
SHAPES = {
    "model.embed_tokens": (WORDS, WIDTH),
    **{f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in LAYER.items()},
    "model.norm": (WIDTH,),
    "lm_head": (WORDS, WIDTH),
}


def norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weight


def rotate(x):
    angles = np.outer(np.arange(x.shape[1]), THETA ** -np.arange(0, 1, 2 / HEAD))
    turned = (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def attend(*projections):
    q, k, v = (x.reshape(len(x), -1, HEAD).swapaxes(0, 1) for x in projections)
    k, v = (x.repeat(HEADS // KV_HEADS, 0) for x in (k, v))
    shares = np.tril(np.exp(rotate(q) @ rotate(k).mT / HEAD**0.5))
    return np.concatenate(shares / shares.sum(-1, keepdims=True) @ v, -1)


def next_token(weights, tokens):
    x = weights["model.embed_tokens"][tokens].astype(np.float64)
    for i in range(LAYERS):
        first, q, k, v, o, second, gate, up, down = (
            weights[f"model.layers.{i}.{name}"].T for name in LAYER
        )
        h = norm(x, first)
        x += attend(h @ q, h @ k, h @ v) @ o
        h = norm(x, second)
        x += (h @ gate / (1 + np.exp(-h @ gate)) * (h @ up)) @ down
    return int((norm(x[-1], weights["model.norm"]) @ weights["lm_head"].T).argmax())


def save(folder, weights):
    folder.mkdir()
    save_file({f"{name}.weight": w for name, w in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    template = {"chat_template": "w1 {{ messages[0].content }} w2"}
    (folder / "tokenizer_config.json").write_text(json.dumps(template))
    vocabulary = {f"w{token}": token for token in range(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))


def main():
    random = np.random.default_rng(0)
    weights = {
        name: random.normal("norm" in name, 0.2, shape).astype(np.float32)
        for name, shape in SHAPES.items()
    }
    save(Path(sys.argv[1]), weights)
    prompt, answer = random.integers(WORDS, size=20).tolist(), []
    for _ in range(24):
        answer.append(next_token(weights, [1, *prompt, 2, *answer]))
    print(json.dumps([[f"w{token}" for token in tokens] for tokens in (prompt, answer)]))


if __name__ == "__main__":
    main()
