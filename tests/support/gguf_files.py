"""Writes and changes GGUF files with the `gguf` package."""

import gguf
import numpy as np
import tokenizers

Type = gguf.GGMLQuantizationType
SPECIAL = ["<s>", "<|im_end|>", "<|eot_id|>"]


def write(path, keys, tensors, **options):
    """A tensor is an array of floats, or a pair of bytes and their type. None stands for absent."""
    keys = {key: value for key, value in keys.items() if value is not None}
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture"), **options)
    for key, value in keys.items():
        if key == "general.alignment":
            writer.add_custom_alignment(value)
        elif isinstance(value, list) and type(value[0]) is int and max(value) >= 2**31:
            writer.add_key_value(key, value, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT64)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        if tensor is not None:
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read(path):
    """The keys but the vocabulary's, and the tensors in f32."""
    reader = gguf.GGUFReader(path)
    keys = {
        key: field.contents()
        for key, field in reader.fields.items()
        if not key.startswith(("GGUF.", "tokenizer."))
    }
    values = {t.name: gguf.quants.dequantize(t.data, t.tensor_type) for t in reader.tensors}
    return keys, {name: np.array(each, np.float32) for name, each in values.items()}


def quantized(values, kind):
    return gguf.quants.quantize(values, kind), kind


def small_llama():
    """Keys and tensors, with a token for each byte."""
    tokens = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "Hi", *SPECIAL]
    keys = {
        "general.architecture": "llama",
        "llama.block_count": 1,
        "llama.context_length": 200,
        "llama.embedding_length": 32,
        "llama.feed_forward_length": 64,
        "llama.attention.head_count": 4,
        "llama.attention.head_count_kv": 2,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.freq_base": 1e4,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "llama-bpe",
        "tokenizer.ggml.bos_token_id": 257,
        "tokenizer.ggml.eos_token_id": 258,
        "tokenizer.chat_template": "{{ bos_token }}{{ messages[-1].content }}{{ eos_token }}",
        "tokenizer.ggml.merges": ["H i"],
        "tokenizer.ggml.token_type": [1] * 257 + [3] * 3,
        "tokenizer.ggml.tokens": tokens,
    }
    rows = {"attn_q": 32, "attn_k": 16, "attn_v": 16, "attn_output": 32, "ffn_gate": 64}
    shapes = {
        "token_embd": (len(tokens), 32),
        **dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (32,)),
        **{f"blk.0.{name}": (count, 32) for name, count in (rows | {"ffn_up": 64}).items()},
        "blk.0.ffn_down": (32, 64),
    }
    random = np.random.default_rng(0)
    return keys, {
        f"{name}.weight": random.normal(0, 0.3, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def save_small(path, keys=None, tensors=None, **options):
    own_keys, own_tensors = small_llama()
    return write(path, own_keys | (keys or {}), own_tensors | (tensors or {}), **options)
