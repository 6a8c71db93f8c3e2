"""A bf16 checkpoint's weights in llama.cpp's file format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from infini.llm import _families
from infini.llm._files.checkpoint import tensors_by_name, weight_files
from infini.llm._files.locating import locate
from infini.llm._files.settings import Settings
from infini.llm._files.source import CONFIG
from infini.llm._files.stored import StoredTensor
from infini.llm._specs.layers import Attention, Experts, GatedDelta, Layer, Mlp
from infini.llm._specs.parts import Norm, Weight
from infini.llm._specs.stack import Stack
from numpy.typing import NDArray

_ARCHITECTURES = {
    "llama": "llama",
    "granitemoe": "granitemoe",
    "granitemoehybrid": "granite",
    "qwen3_moe": "qwen3moe",
    "qwen3_5_text": "qwen35",
}
# bf16 is held as its bits.
_Tensors = Iterator[tuple[str, NDArray[Any]]]


class _Source:
    def __init__(self, stored: dict[str, StoredTensor], architecture: str) -> None:
        self.stored, self._architecture = stored, architecture

    def bits(self, weight: Weight) -> NDArray[np.uint16]:
        tensor = self.stored[weight.name].values
        assert tensor is not None
        offset = tensor.offset + 2 * weight.first_row * weight.columns
        return np.memmap(tensor.path, np.uint16, "r", offset, weight.shape)

    def floats(self, weight: Weight) -> NDArray[np.float32]:
        return (self.bits(weight).astype(np.uint32) << 16).view(np.float32)

    def norm(self, norm: object) -> NDArray[np.float32]:
        assert isinstance(norm, Norm)
        return self.floats(norm.weight) + np.float32(norm.offset)

    def layer(self, layer: Layer) -> _Tensors:
        if isinstance(layer, Attention):
            yield from self._attention(layer)
        elif isinstance(layer, GatedDelta):
            yield from self._gated_delta(layer)
        elif isinstance(layer, Mlp):
            for name in ("gate", "up", "down"):
                yield f"ffn_{name}.weight", self.bits(getattr(layer, name).weight)
        elif isinstance(layer, Experts):
            yield "ffn_gate_inp.weight", self.floats(layer.router.scores.weight)
            for name in ("gate", "up", "down"):
                each = [self.bits(getattr(expert, name).weight) for expert in layer.experts]
                yield f"ffn_{name}_exps.weight", np.stack(each)

    def _attention(self, layer: Attention) -> _Tensors:
        assert layer.key is not None
        assert layer.value is not None
        for name, linear in (("q", layer.query), ("k", layer.key)):
            rows = self.bits(linear.weight)
            if not self._architecture.startswith("qwen"):
                # llama.cpp rotates neighbours, where the checkpoint pairs the two halves of a head.
                halves = rows.reshape(-1, 2, layer.head_size // 2, rows.shape[1])
                rows = halves.swapaxes(1, 2).reshape(rows.shape)
            yield f"attn_{name}.weight", rows
        yield "attn_v.weight", self.bits(layer.value.weight)
        yield "attn_output.weight", self.bits(layer.output.weight)
        if layer.query_norm is not None:
            yield "attn_q_norm.weight", self.norm(layer.query_norm)
            yield "attn_k_norm.weight", self.norm(layer.key_norm)

    def _gated_delta(self, layer: GatedDelta) -> _Tensors:
        assert layer.key_heads == layer.value_heads, "llama.cpp has another order of grouped heads"
        linears = {"attn_qkv": layer.query_key_value, "attn_gate": layer.gate}
        linears |= {"ssm_alpha": layer.a, "ssm_beta": layer.b, "ssm_out": layer.output}
        yield from ((f"{name}.weight", self.bits(each.weight)) for name, each in linears.items())
        yield "ssm_conv1d.weight", self.floats(layer.convolution)
        yield "ssm_a", -np.exp(self.floats(layer.a_log))
        yield "ssm_dt.bias", self.floats(layer.dt_bias)
        yield "ssm_norm.weight", self.norm(layer.norm)

    def model(self, model: Stack) -> _Tensors:
        yield "token_embd.weight", self.bits(model.embedding)
        yield "output_norm.weight", self.norm(model.final_reader)
        if model.head.name in self.stored:
            yield "output.weight", self.bits(model.head)
        second = "post_attention_norm" if self._architecture == "qwen35" else "ffn_norm"
        for index, branch in enumerate(model.branches):
            at = f"blk.{index // 2}"
            yield f"{at}.{second if index % 2 else 'attn_norm'}.weight", self.norm(branch.reader)
            yield from ((f"{at}.{name}", values) for name, values in self.layer(branch.layer))


def _add_settings(writer: gguf.GGUFWriter, model: Stack, config: Settings) -> None:
    layers = {type(branch.layer): branch.layer for branch in model.branches}
    attention, experts, delta = map(layers.get, (Attention, Experts, GatedDelta))
    assert isinstance(attention, Attention)
    assert attention.rotary is not None
    writer.add_block_count(config.count("num_hidden_layers"))
    writer.add_context_length(model.context)
    writer.add_embedding_length(config.count("hidden_size"))
    writer.add_feed_forward_length(config.count("intermediate_size"))
    writer.add_head_count(attention.heads)
    writer.add_head_count_kv(attention.kv_heads)
    writer.add_key_length(attention.head_size)
    writer.add_value_length(attention.head_size)
    writer.add_layer_norm_rms_eps(config.real("rms_norm_eps"))
    writer.add_vocab_size(model.vocabulary)
    writer.add_tokenizer_model("none")
    writer.add_rope_dimension_count(rotated := 2 * len(attention.rotary.frequencies))
    writer.add_rope_freq_base(base := config.positive("rope_theta"))
    if config.get("rope_scaling"):
        divisors = base ** -(np.arange(0, rotated, 2) / rotated) / attention.rotary.frequencies
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    if attention.scale is not None:
        writer.add_attention_scale(attention.scale)
        writer.add_embedding_scale(model.embedding_scale)
        writer.add_residual_scale(model.branches[0].scale)
        writer.add_logit_scale(1 / model.logit_scale)
    if isinstance(experts, Experts):
        writer.add_expert_count(len(experts.experts))
        writer.add_expert_used_count(experts.router.chosen)
        writer.add_expert_feed_forward_length(experts.experts[0].gate.weight.rows)
    if isinstance(delta, GatedDelta):
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(delta.convolution.columns)
        writer.add_ssm_state_size(delta.key_size)
        writer.add_ssm_group_count(delta.key_heads)
        writer.add_ssm_time_step_rank(delta.value_heads)
        writer.add_ssm_inner_size(delta.value_heads * delta.value_size)
        writer.add_uint32("qwen35.full_attention_interval", 4)


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(source: Path, path: Path) -> None:
    files = locate(source)
    config = Settings.read(files.require(CONFIG))
    model, architecture = _families.describe(config), _ARCHITECTURES[config.get("model_type")]
    stored = tensors_by_name(files, weight_files(files, config), model)
    writer = gguf.GGUFWriter(path, architecture)
    _add_settings(writer, model, config)
    for name, values in _Source(stored, architecture).model(model):
        is_bf16 = values.dtype == np.uint16
        writer.add_tensor(
            name, values, raw_dtype=gguf.GGMLQuantizationType.BF16 if is_bf16 else None
        )
    _finish(writer)


def _copy(source: Path, path: Path, without: str) -> tuple[gguf.GGUFReader, gguf.GGUFWriter]:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        # The writer adds the first two.
        if not name.startswith(("GGUF.", "general.architecture")) and name != without:
            writer.add_key_value(name, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    return reader, writer


def write_untied(source: Path, path: Path) -> None:
    """A copy in which the embedding is stored once more, as the head."""
    reader, writer = _copy(source, path, without="")
    [table] = (each for each in reader.tensors if each.name == "token_embd.weight")
    writer.add_tensor("output.weight", table.data, raw_dtype=table.tensor_type)
    _finish(writer)


def write_with_tokenizer(source: Path, tokenizer: Path, path: Path) -> None:
    """A copy with the vocabulary of a `tokenizer.json` like SmolLM2's."""
    described = json.loads(tokenizer.read_text(encoding="utf-8"))
    ids, merges = described["model"]["vocab"], described["model"]["merges"]
    special = {token["content"] for token in described["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    _, writer = _copy(source, path, without="tokenizer.ggml.model")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    _finish(writer)
