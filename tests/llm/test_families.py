"""Each family against Transformers in f32, and what each refuses."""

import json

import numpy as np
import pytest
import torch
from infini.llm import Model
from support.checkpoints import (
    FAMILIES,
    assert_greedy,
    assert_matches,
    edit_json,
    random_tokens,
    reference_logits,
    save_family,
)
from support.families import TWO_KV_HEADS, rotary


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    configs = {}
    for family in FAMILIES:
        save_family(folder, family)
        configs[family] = json.loads((folder / "config.json").read_text())
    return configs


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_greedy_tokens_on_one_to_four_ranks(load, tmp_path, family):
    reference = save_family(tmp_path, family, **TWO_KV_HEADS)
    prompt = random_tokens(30)
    for tp in (1, 2, 3, 4):
        model = load(tmp_path, tp)
        assert_matches(model, reference)
        generation = model.generate(prompt, max_new_tokens=5, stop_token_ids=[])
        generation.finish()
        assert_greedy(reference, prompt, generation.token_ids)


@pytest.mark.parametrize(
    ("family", "dtype", "config"),
    [
        ("qwen2", torch.bfloat16, {"tie_word_embeddings": True} | rotary(rope_theta=1e6)),
        ("qwen3", torch.bfloat16, {"tie_word_embeddings": True, "attention_bias": True}),
        ("glm", torch.float16, {"attention_bias": False} | rotary(partial_rotary_factor=1.0)),
        ("glm4", torch.bfloat16, {"max_shard_size": "30KB"} | rotary(partial_rotary_factor=0.25)),
        ("glm4", torch.float32, {"rms_norm_eps": 0.1} | rotary(rope_type="linear", factor=4.0)),
        ("chatglm", torch.float16, {"rms_norm_eps": 0.1} | rotary(rope_theta=5e5)),
        ("chatglm", torch.bfloat16, {"attention_bias": False}),
    ],
)
def test_options_and_stored_types(load, tmp_path, family, dtype, config):
    reference = save_family(tmp_path, family, dtype, **config)
    for tp in (1, 2):
        assert_matches(load(tmp_path, tp), reference)


@pytest.mark.parametrize("family", ["qwen3", "glm4", "chatglm"])
def test_fused_tensors_and_extra_norms_with_quantised_weights(tmp_path, family):
    tokens = random_tokens(40)
    expected = reference_logits(save_family(tmp_path, family, **TWO_KV_HEADS), tokens)
    error = Model.load(tmp_path, tp=3, quantize="int8").logits(tokens) - expected
    assert 1e-4 < np.linalg.norm(error) / np.linalg.norm(expected) < 0.1


@pytest.mark.parametrize("family", ["qwen2", "qwen3", "glm", "glm4"])
def test_absent_keys_mean_what_they_do_in_transformers(load, tmp_path, family):
    head = {"head_dim": 9 * 2 if family == "qwen2" else 128, "hidden_size": 6 * 18}
    reference = save_family(tmp_path, family, num_hidden_layers=1, **TWO_KV_HEADS | head)
    optional = ["attention_bias", "head_dim", "layer_types", "partial_rotary_factor"]
    optional += ["rms_norm_eps", "rope_parameters", "tie_word_embeddings", "use_sliding_window"]
    edit_json(tmp_path / "config.json", **dict.fromkeys(optional))
    assert_matches(load(tmp_path), reference, 20)


@pytest.mark.parametrize(
    ("family", "parameters", "older"),
    [
        ("qwen2", {"rope_theta": 1e6}, {"sliding_window": 4, "use_sliding_window": False}),
        ("glm4", {"rope_theta": 5e3, "partial_rotary_factor": 0.25}, {}),
    ],
)
def test_the_older_config_spelling(load, tmp_path, family, parameters, older):
    reference = save_family(tmp_path, family, **rotary(**parameters))
    edit_json(tmp_path / "config.json", rope_parameters=None, **parameters | older)
    assert_matches(load(tmp_path), reference)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("qwen2", "partial_rotary_factor", 0.5),
        ("qwen2", "quantization", {"group_size": 64, "bits": 4}),
        ("qwen3", "layer_types", ["full_attention", "sliding_attention"]),
        ("qwen3", "rope_scaling", {"rope_type": "dynamic", "factor": 4.0}),
        ("qwen3", "quantization_config", {"quant_method": "eetq"}),
        ("glm", "hidden_act", "gelu"),
        ("chatglm", "add_bias_linear", True),
        ("chatglm", "apply_residual_connection_post_layernorm", True),
        ("chatglm", "multi_query_attention", None),
        ("chatglm", "original_rope", False),
        ("chatglm", "position_encoding_2d", True),
        ("chatglm", "post_layer_norm", False),
        ("chatglm", "pre_seq_len", 128),
        ("chatglm", "quantization_bit", 4),
        ("chatglm", "rmsnorm", False),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(configs, tmp_path, family, key, value):
    edit_json(tmp_path / "config.json", **configs[family] | {key: value})
    with pytest.raises(NotImplementedError, match=f"{key}.* not supported"):
        Model.load(tmp_path)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("chatglm", {"multi_query_group_num": 1}, r"query_key_value.*\[176, 54\].*\[240, 54\]"),
        ("chatglm", {"multi_query_group_num": 2}, "multi_query_group_num must divide"),
        ("glm", {"model_type": "glm4"}, r"no tensor \S+post_self_attn_layernorm.weight"),
        ("glm", rotary(partial_rotary_factor=0.01), "partial_rotary_factor leaves none"),
        ("glm", rotary(partial_rotary_factor=2), "partial_rotary_factor must be"),
    ],
)
def test_a_config_that_does_not_fit_its_weights(tmp_path, family, changes, message):
    save_family(tmp_path, family)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(ValueError, match=message):
        Model.load(tmp_path)


@pytest.mark.parametrize("family", ["qwen2", "qwen3"])
@pytest.mark.parametrize(
    "changes",
    [
        {"max_window_layers": 2},
        {"max_window_layers": 0, "sliding_window": None},
        {"max_window_layers": 0, "sliding_window": 1200},
        {"max_window_layers": 0, "use_sliding_window": False},
        {"max_window_layers": 0, "layer_types": ["full_attention"] * 2},
    ],
)
def test_a_window_that_cuts_nothing_loads(tmp_path, family, changes):
    window = {"use_sliding_window": True, "sliding_window": 4} | changes
    reference = save_family(tmp_path, family, **window)
    edit_json(tmp_path / "config.json", **{"layer_types": None} | window)
    assert_matches(Model.load(tmp_path), reference)


@pytest.mark.parametrize("listed", [{}, {"layer_types": None}])
def test_a_window_spares_the_first_layers(tmp_path, listed):
    window = {"use_sliding_window": True, "sliding_window": 30, "max_window_layers": 1}
    reference = save_family(tmp_path, "qwen2", **window)
    edit_json(tmp_path / "config.json", **listed)
    assert_matches(Model.load(tmp_path), reference)


@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "linear"},
        {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    ],
)
def test_context_length_moves_only_the_limit(tmp_path, scaling):
    config = rotary(factor=4.0, **scaling) | {"max_position_embeddings": 64}
    reference = save_family(tmp_path, "llama", **config)
    edit_json(tmp_path / "config.json", **rotary(factor=4.0, **scaling))
    with pytest.raises(ValueError, match=r"200 tokens.*context of 64; context_length"):
        Model.load(tmp_path).logits(random_tokens(200))
    model = Model.load(tmp_path, context_length=256)
    assert model.context_length == 256
    assert_matches(model, reference, 200)
