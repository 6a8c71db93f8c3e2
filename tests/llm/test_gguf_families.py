"""What llama.cpp's converter makes of each family, against Transformers."""

import copy
import functools
import itertools
import json

import numpy as np
import pytest
from infini.llm import Model
from support import gguf_files, llama_cpp
from support.adapters import save_adapter
from support.checkpoints import SMALL, assert_matches, edit_json, random_tokens, save_family
from support.families import DELTA, LATENT, MODELS, WINDOW, longrope, rotary, yarn
from support.gguf_files import Type

pytestmark = pytest.mark.slow


def changed(name, **changes):
    family, config = MODELS[name]
    return family, config | changes


LLAMA3 = rotary("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
LLAMA3["rope_parameters"]["original_max_position_embeddings"] = 40
# Each stays within what a file can say: see docs/gguf.md.
CONVERTED = {
    "llama": ("llama", LLAMA3 | {"attention_bias": True, "mlp_bias": True}),
    "llama tied": ("llama", rotary("linear", factor=3.0) | {"tie_word_embeddings": True}),
    "mistral": ("mistral", {"sliding_window": None}),
    "ministral3": MODELS["ministral3"],
    "mixtral": MODELS["mixtral"],
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}),
    "granite": changed("granite", head_dim=6),
    "granitemoe": MODELS["granitemoe"],
    "granitemoehybrid": changed("granitemoehybrid", head_dim=6, position_embedding_type="rope"),
    "phi3": ("phi3", WINDOW | {"hidden_size": 144} | longrope(50, 6, partial_rotary_factor=0.75)),
    "qwen2": ("qwen2", yarn(attention_factor=1.3, beta_fast=8.0)),
    "qwen3": ("qwen3", yarn()),
    "qwen3_moe": changed("qwen3_moe", norm_topk_prob=True, mlp_only_layers=[]),
    "qwen3_5": MODELS["qwen3_5"],
    "qwen3_5_moe": MODELS["qwen3_5_moe"],
    "qwen4_moe": changed(
        "qwen4_moe",
        ple_layer_ids=[3],
        output_gate_type="sigmoid",
        seed=7,
        **rotary(partial_rotary_factor=0.5),
    ),
    "glm": ("glm", {"hidden_size": 144, "rms_norm_eps": 1e-5}),
    "chatglm": ("chatglm", {"hidden_size": 144} | rotary(rope_theta=5e5)),
    "glm4": ("glm4", rotary(partial_rotary_factor=0.25)),
    "glm4_moe": MODELS["glm4_moe"],
    "gpt_oss": changed("gpt_oss", swiglu_limit=7.0),
    "gemma3": changed(
        "gemma3", num_hidden_layers=6, sliding_window_pattern=6, query_pre_attn_scalar=16
    ),
    "gemma4 shared": MODELS["gemma4 shared"],
    "gemma4 experts": MODELS["gemma4 experts"],
    "gemma4_unified": MODELS["gemma4_unified"],
    "deepseek_v3": ("deepseek_v3", LATENT | yarn(mscale=0.7, mscale_all_dim=0.7)),
    "deepseek_v3 without a low rank": ("deepseek_v3", LATENT | {"q_lora_rank": None}),
}
# What the converter needs in a config, and published ones have.
PUBLISHED = {
    "chatglm": {"architectures": ["ChatGLMModel"]},
    "gemma4_unified": {"architectures": ["Gemma4UnifiedForConditionalGeneration"]},
    "glm4_moe": {"num_nextn_predict_layers": 0},
    "granitemoehybrid": {"layer_types": ["attention"] * 2},
    "qwen4_moe": {
        "architectures": ["Qwen4ExpForCausalLM"],
        "model_type": "as Qwen4Exp",
        "layer_types": DELTA["layer_types"],
    },
}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Gives the file, and its reference."""

    @functools.cache
    def converted(name, *flags, **changes):
        folder, (family, config) = tmp_path_factory.mktemp("model"), CONVERTED[name]
        reference = save_family(folder, family, **config | changes)
        edit_json(folder / "config.json", **PUBLISHED.get(name, {}))
        if name.startswith("gemma"):  # The converter cuts the embedding to this length.
            words = {"model": {"vocab": [0] * SMALL["vocab_size"]}, "added_tokens": []}
            (folder / "tokenizer.json").write_text(json.dumps(words))
        flags += ("--no-mtp",) * name.startswith(("qwen3_5", "qwen4"))
        path = llama_cpp.convert(folder, folder / "model.gguf", *flags, has_tokenizer=False)
        return path, reference

    return converted


@pytest.mark.parametrize("name", CONVERTED)
def test_logits_on_one_to_three_ranks(load, converted, name):
    path, reference = converted(name)
    for tp in (1, 2, 3):
        assert_matches(load(path, tp), reference)


@pytest.mark.parametrize("name", ["llama", "qwen3_5_moe", "gemma4 shared", "gemma4 experts"])
def test_the_converter_may_fuse_tensors(load, converted, name):
    path, reference = converted(name, "--fuse-qkv", "--fuse-gate-up-exps")
    assert any("qkv" in each for each in gguf_files.read(path)[1])
    assert_matches(load(path, 2), reference)


def test_a_model_may_be_split_with_no_tensor_in_its_first_file(load, converted):
    path, reference = converted("llama", "--split-max-tensors=9", "--no-tensor-first-split")
    parts = sorted(path.parent.glob("*.gguf"))
    assert len(parts) > 3
    for part in (parts[0], parts[2]):
        assert_matches(load(part), reference)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("name", ["llama", "qwen3_5", "phi3", "granitemoehybrid"])
def test_an_adapter_of_the_checkpoint_fits_its_file(converted, tmp_path, name):
    path, reference = converted(name)
    targets = ["q_proj", "k_proj", "qkv_proj", "out_proj", "in_proj_qkv", "shared_mlp.input_linear"]
    adapted = save_adapter(tmp_path, copy.deepcopy(reference), targets)
    assert_matches(Model.load(path, tp=2, dtype="float32", adapter=tmp_path), adapted)


def test_layers_for_drafting_are_left_out(load, converted, tmp_path):
    path, reference = converted("qwen3_5")
    keys, tensors = gguf_files.read(path)
    keys |= {"qwen35.block_count": 4, "qwen35.nextn_predict_layers": 1}
    keys["qwen35.attention.recurrent_layers"].append(False)
    tensors |= {n.replace("blk.1.", "blk.3."): t for n, t in tensors.items() if "blk.1." in n}
    tensors["blk.3.nextn.enorm.weight"] = tensors["output_norm.weight"]
    assert_matches(load(gguf_files.write(tmp_path / "m.gguf", keys, tensors)), reference)


def test_earlier_files_of_deepseek_have_one_tensor_for_keys_and_values(load, converted, tmp_path):
    path, reference = converted("deepseek_v3")
    keys, tensors = gguf_files.read(path)
    for each in ("key", "value"):
        key = f"deepseek2.attention.{each}_length"
        keys[key] = keys.pop(f"{key}_mla")
    for index, layer in enumerate(reference.model.layers):
        del tensors[f"blk.{index}.attn_k_b.weight"], tensors[f"blk.{index}.attn_v_b.weight"]
        tensors[f"blk.{index}.attn_kv_b.weight"] = layer.self_attn.kv_b_proj.weight.detach().numpy()
    assert_matches(load(gguf_files.write(tmp_path / "m.gguf", keys, tensors), 2), reference)


WIDE = {"hidden_size": 96, "intermediate_size": 160, "num_attention_heads": 6, "head_dim": 32}
WIDE |= {"num_key_value_heads": 3}
WIDE_EXPERTS = WIDE | {"moe_intermediate_size": 64}
WIDE_LATENT = {"kv_lora_rank": 64, "q_lora_rank": 32, "qk_nope_head_dim": 32, "v_head_dim": 32}
WIDENED = {
    "llama": WIDE,
    "phi3": WIDE | {"hidden_size": 96, "head_dim": 16},
    "gpt_oss": WIDE,
    "qwen3_5_moe": WIDE_EXPERTS
    | {"linear_value_head_dim": 32, "shared_expert_intermediate_size": 32},
    "gemma4 experts": WIDE_EXPERTS | {"global_head_dim": 64},
    "deepseek_v3": WIDE_EXPERTS | WIDE_LATENT | {"num_key_value_heads": 6, "head_dim": 8},
}


@pytest.mark.parametrize("name", WIDENED)
def test_quantised_tensors_are_cut_and_reordered_like_floats(converted, tmp_path, name):
    keys, floats = gguf_files.read(converted(name, **WIDENED[name])[0])
    kinds = itertools.cycle([Type.Q8_0, Type.Q4_0, Type.Q5_1, Type.MXFP4, Type.Q4_1, Type.BF16])
    tensors = {
        key: gguf_files.quantized(each, next(kinds))
        for key, each in floats.items()
        if each.ndim > 1 and each.shape[-1] % 32 == 0 and "bias" not in key and "inp" not in key
    }
    path = gguf_files.write(tmp_path / "mixed.gguf", keys, floats | tensors)
    exact = gguf_files.write(tmp_path / "exact.gguf", *gguf_files.read(path))
    tokens = random_tokens(24)
    expected = Model.load(exact).logits(tokens)
    for tp in (1, 3):
        error = Model.load(path, tp=tp, dtype="float32").logits(tokens) - expected
        # Activations are rounded to 8 bits, which may send a token to another expert.
        rows = np.linalg.norm(error, axis=1) / np.linalg.norm(expected, axis=1)
        assert np.median(rows) < 0.1
