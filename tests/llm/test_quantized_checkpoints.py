"""Safetensors checkpoints that are quantised already."""

import re

import numpy as np
import pytest
import torch
import transformers
from infini.llm import Model
from safetensors.torch import load_file, save_file
from support import schemes
from support.batches import decode_logits
from support.checkpoints import edit_json, random_tokens, reference_logits, save_family, save_llama
from support.families import MODELS
from support.schemes import reference, save_quantized

SCHEMES = {
    "awq": schemes.awq(),
    "awq 64": schemes.awq(64),
    "gptq": schemes.gptq(),
    "gptq symmetric": schemes.gptq(symmetric=True, group=32),
    "gptq v2 whole rows": schemes.gptq(group=-1, label="gptq_v2"),
    "gptq reordered": schemes.gptq(reordered=True),
    "gptq 8 reordered": schemes.gptq(8, 64, reordered=True),
    "w4a16": schemes.packed(group=32),
    "w4a16 asymmetric reordered": schemes.packed(symmetric=False, reordered=True),
    "w8a16": schemes.packed(8, symmetric=False),
    "w8a8": schemes.int8(),
    **{f"fp8 {each}": schemes.fp8(each) for each in ("tensor", "channel", "block")},
    "block fp8": schemes.fp8("block", name="weight_scale_inv", dtype=torch.bfloat16),
    "block fp8 exponents": schemes.fp8(
        "block", name="weight_scale_inv", dtype=torch.float8_e8m0fnu
    ),
}
TOKENS = random_tokens(40)


def assert_close(folder, expected, *, rounds_inputs, ranks=(1, 2, 3)):
    """With integer codes, inputs are rounded to int8, which may also change a token's experts."""
    for tp in ranks:
        model = Model.load(folder, tp=tp, dtype="float32")
        logits = model.logits(TOKENS)
        errors = (logits - expected).std(-1) / expected.std()
        assert np.median(errors) < 0.05 if rounds_inputs else errors.max() < 1e-4
        np.testing.assert_array_equal(decode_logits(model, [TOKENS], 3)[0], logits[-3:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SCHEMES)
def test_logits_are_those_of_the_dequantised_weights(tmp_path, name):
    twin = save_quantized(tmp_path, SCHEMES[name], floats=("embed", "lm_head", "1.self_attn.k_"))
    assert_close(
        tmp_path, reference_logits(reference(twin), TOKENS), rounds_inputs="fp8" not in name
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("qwen3_moe", "gptq reordered"),
        ("qwen3_moe", "awq"),
        ("phi3", "gptq reordered"),
        ("deepseek_v3", "block fp8"),
        ("qwen3_5_moe", "fp8 channel"),
    ],
)
def test_experts_and_fused_or_transposed_matrices(tmp_path, model, name):
    family, config = MODELS[model]
    wide = {"qwen3_moe": config | {"moe_intermediate_size": 256}, "phi3": {}}
    config = wide.get(model, {"num_attention_heads": config.get("num_key_value_heads", 4)} | config)
    twin = save_quantized(tmp_path, SCHEMES[name], family, **config)
    assert_close(
        tmp_path, reference_logits(reference(twin), TOKENS), rounds_inputs="fp8" not in name
    )


@pytest.mark.parametrize("bits", [4, 8])
def test_both_labels_of_gptq_give_the_same_weights(tmp_path, bits):
    def logits(label):
        torch.manual_seed(0)
        save_quantized(tmp_path / label, schemes.gptq(bits, label=label))
        return Model.load(tmp_path / label, tp=2).logits(TOKENS)

    np.testing.assert_array_equal(logits("gptq"), logits("gptq_v2"))


def test_the_early_key_of_compressed_tensors(tmp_path):
    save_quantized(tmp_path, SCHEMES["w8a8"])
    expected = Model.load(tmp_path).logits(TOKENS)
    described = SCHEMES["w8a8"][0] | {"quantization_status": "frozen"}
    edit_json(tmp_path / "config.json", quantization_config=None, compression_config=described)
    np.testing.assert_array_equal(Model.load(tmp_path).logits(TOKENS), expected)


def test_a_quantised_embedding_head_and_router(tmp_path):
    family, config = MODELS["mixtral"]
    twin = save_quantized(tmp_path, SCHEMES["fp8 channel"], family, floats=(), **config)
    assert_close(tmp_path, reference_logits(reference(twin), TOKENS), rounds_inputs=False)


def test_mxfp4_as_gpt_oss_ships_it(tmp_path):
    family, config = MODELS["gpt_oss"]
    save_family(tmp_path, family, torch.bfloat16, **config, hidden_size=64, intermediate_size=96)
    tensors = load_file(tmp_path / "model.safetensors")
    for name in [name for name in tensors if re.search(r"experts\.\w+_proj$", name)]:
        experts, columns, rows = tensors.pop(name).shape
        shape = experts, rows, columns // 32
        tensors[f"{name}_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.randint(121, 124, shape, dtype=torch.uint8)
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    edit_json(tmp_path / "config.json", quantization_config={"quant_method": "mxfp4"})
    expected = reference(tmp_path, quantization_config=transformers.Mxfp4Config(dequantize=True))
    assert_close(tmp_path, reference_logits(expected, TOKENS), rounds_inputs=True)


@pytest.mark.parametrize("tp", [1, 2])
@pytest.mark.parametrize("name", ["awq", "gptq reordered", "w4a16", "w8a8", "block fp8"])
def test_weights_take_little_more_than_their_file(tmp_path, name, tp):
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
    sizes |= {"head_dim": 64, "num_hidden_layers": 1, "vocab_size": 62}
    save_quantized(tmp_path, SCHEMES[name], **sizes)
    # Gathered inputs have room of their own, for 512 tokens.
    room = tp * 512 * 512 * 4 if "reordered" in name else 0
    held = Model.load(tmp_path, tp=tp)._runner.weight_bytes - room
    assert held < 1.1 * (tmp_path / "model.safetensors").stat().st_size


def test_quantize_rounds_only_what_is_still_floats(tmp_path):
    save_quantized(tmp_path, SCHEMES["awq"])
    plain, rounded = (Model.load(tmp_path, quantize=each)._runner for each in (None, "int8"))
    saved = 2 * 263 * 256 * (4 - 8.5 / 8)
    assert plain.weight_bytes - rounded.weight_bytes == pytest.approx(saved, rel=0.2)


def compressed(layout="pack-quantized", **weights):
    groups = {"group_0": {"weights": {"type": "int", "num_bits": 4} | weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


@pytest.mark.parametrize(
    ("described", "named"),
    [
        ({"quant_method": "hqq"}, 'quant_method "hqq"'),
        ({"load_in_8bit": True}, 'quant_method "bitsandbytes"'),
        ({"quant_method": "awq", "version": "gemv"}, 'version "gemv"'),
        ({"quant_method": "awq", "group_size": 48}, "group_size 48"),
        ({"quant_method": "gptq", "bits": 3}, "bits 3"),
        ({"quant_method": "gptq", "dynamic": {"+:.*": {"bits": 2}}}, "bits 2"),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, 'checkpoint_format "marlin"'),
        ({"quant_method": "fp8", "fmt": "e5m2"}, 'fmt "e5m2"'),
        ({"quant_method": "fp8", "weight_block_size": [1, 32]}, "weight_block_size 32"),
        (compressed("nvfp4-pack-quantized"), 'format "nvfp4-pack-quantized"'),
        (compressed(num_bits=2), "num_bits 2"),
        (compressed(strategy="tensor_group"), 'strategy "tensor_group"'),
        (compressed() | {"transform_config": {"config_groups": 1}}, "transform_config"),
        (compressed() | {"sparsity_config": {"format": "sparse-24"}}, 'format "sparse-24"'),
    ],
)
def test_another_scheme_is_refused_before_any_weight_is_needed(tmp_path, described, named):
    save_llama(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    edit_json(tmp_path / "config.json", quantization_config=described)
    with pytest.raises(NotImplementedError, match=f"{named} .*not supported"):
        Model.load(tmp_path)


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("scales", lambda _: None, "qweight is quantised, but has no scales"),
        ("scales", lambda x: torch.cat([x] * 3), "scales must have a scale for each group"),
        ("scales", lambda x: x[0, 0], r"scales must have shape \[1, 384\]"),
        ("qzeros", lambda x: x[:1], r"qzeros must have shape \[2, 48\]"),
        ("qweight", lambda x: x[1:], r"qweight must have shape \[32, 384\]"),
        ("g_idx", lambda x: x * 9, "g_idx must give each group 128 columns"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(tmp_path, ending, change, message):
    save_quantized(tmp_path, SCHEMES["gptq"])
    tensors = load_file(tmp_path / "model.safetensors")
    name = f"model.layers.0.self_attn.q_proj.{ending}"
    if (changed := change(tensors.pop(name))) is not None:
        tensors[name] = changed.contiguous()
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=message):
        Model.load(tmp_path)
