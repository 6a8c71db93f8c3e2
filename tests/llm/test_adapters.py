"""LoRA adapters give PEFT's logits."""

import shutil

import numpy as np
import pytest
import torch
from infini.llm import Model
from safetensors.torch import load_file, save_file
from support import schemes
from support.adapters import save_adapter
from support.batches import decode_logits
from support.checkpoints import (
    assert_matches,
    edit_json,
    random_tokens,
    reference_logits,
    save_family,
    save_llama,
    save_tokenizer,
)
from support.families import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
ENDS = ["embed_tokens", "lm_head", "v_proj"]


@pytest.mark.parametrize(
    ("model", "config", "options"),
    [
        ("llama", {}, {}),
        ("llama", {}, {"targets": ENDS}),
        ("llama", {"tie_word_embeddings": True}, {"targets": ENDS}),
        ("llama", {"tie_word_embeddings": True}, {"targets": ["embed_tokens"]}),
        ("qwen2", {}, {"use_rslora": True, "rank_pattern": {"k_proj": 2}}),
        ("qwen3", {}, {"alpha_pattern": {"1.mlp.up_proj": 30, r"^model.layers.0.*": 2}}),
        ("llama", {}, {"init_lora_weights": "nora"}),
        ("llama", {}, {"init_lora_weights": "mica"}),
        ("phi3", None, {}),
        ("qwen3_5", None, {}),
        ("gemma4 shared", None, {}),
        ("deepseek_v3", None, {"targets": ["kv_b_proj", "q_b_proj", "o_proj"]}),
    ],
)
def test_logits_are_peft_s(tmp_path, model, config, options):
    family, config = MODELS[model] if config is None else (model, config)
    adapted = save_adapter(tmp_path / "lora", save_family(tmp_path, family, **config), **options)
    for tp in (1, 2, 3):
        ours = Model.load(tmp_path, tp=tp, adapter=tmp_path / "lora")
        assert_matches(ours, adapted)
    tokens = random_tokens(20)
    np.testing.assert_array_equal(decode_logits(ours, [tokens], 3)[0], ours.logits(tokens)[-3:])


def test_each_expert_may_have_factors(tmp_path):
    family, config = MODELS["mixtral"]
    save_family(tmp_path, family, **config)
    weights, factors = load_file(tmp_path / "model.safetensors"), {}
    for name in [name for name in weights if ".experts." in name]:
        rows, columns = weights[name].shape
        down, up = torch.randn(3, columns) / 9, torch.randn(rows, 3) / 9
        weights[name] += 2 * up @ down
        stem = f"base_model.model.{name.removesuffix('weight')}"
        factors |= {f"{stem}lora_A.weight": down, f"{stem}lora_B.weight": up}
    for folder in ("lora", "merged"):
        (tmp_path / folder).mkdir()
    save_file(factors, tmp_path / "lora/adapter_model.safetensors")
    edit_json(tmp_path / "lora/adapter_config.json", peft_type="LORA", lora_alpha=6)
    save_file(weights, tmp_path / "merged/model.safetensors", {"format": "pt"})
    shutil.copy(tmp_path / "config.json", tmp_path / "merged")
    ours = Model.load(tmp_path, tp=2, adapter=tmp_path / "lora")
    assert_matches(ours, schemes.reference(tmp_path / "merged"))


@pytest.mark.parametrize("tp", [1, 2])
def test_beside_quantised_and_reordered_weights(tmp_path, tp):
    twin = schemes.save_quantized(tmp_path, schemes.gptq(reordered=True))
    tokens = random_tokens(40)
    expected = reference_logits(save_adapter(tmp_path / "lora", schemes.reference(twin)), tokens)

    def distance(**options):
        logits = Model.load(tmp_path, tp=tp, dtype="float32", **options).logits(tokens)
        return np.median((logits - expected).std(-1)) / expected.std()

    assert distance(adapter=tmp_path / "lora") < 0.05 < 0.3 < distance()


def test_a_change_that_16_bits_would_round_away_counts(tmp_path):
    base, tokens = save_llama(tmp_path, torch.bfloat16), random_tokens(40)
    before = reference_logits(base, tokens)
    change = reference_logits(save_adapter(tmp_path / "lora", base, spread=2e-3), tokens) - before
    plain, adapted = (
        Model.load(tmp_path, dtype="float32", adapter=each).logits(tokens)
        for each in (None, tmp_path / "lora")
    )
    assert (adapted - plain - change).std() < 0.05 * change.std()


def test_an_adapter_may_be_the_model(tmp_path):
    base, lora = tmp_path / "base", tmp_path / "lora"
    adapted = save_adapter(lora, save_llama(base))
    edit_json(lora / "adapter_config.json", base_model_name_or_path=None)
    with pytest.raises(ValueError, match="names no base_model_name_or_path"):
        Model.load(lora)
    edit_json(lora / "adapter_config.json", base_model_name_or_path=str(base))
    tokenizer = save_tokenizer(lora)
    assert_matches(model := Model.load(lora), adapted)
    assert model.tokenize("hi") == tokenizer.encode("hi").ids
    with pytest.raises(ValueError, match="is an adapter itself"):
        Model.load(lora, adapter=lora)
    # Trainers leave the base's config beside an adapter, without its weights.
    shutil.copy(base / "config.json", lora)
    assert_matches(Model.load(lora), adapted)
    shutil.copytree(base, lora, dirs_exist_ok=True)
    shutil.rmtree(base)
    assert_matches(Model.load(lora), adapted)


@pytest.mark.parametrize(
    "change",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"kasa_config": {"beta": 1e-4}},
        {"bias": "all"},
        {"modules_to_save": ["lm_head"]},
        {"init_lora_weights": "pissa"},
        {"target_parameters": ["mlp.experts.down_proj"]},
        {"alora_invocation_tokens": [1]},
        {"task_type": "SEQ_CLS"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_kind_is_refused_by_name(tmp_path, change):
    edit_json(tmp_path / "adapter_config.json", **{"peft_type": "LORA"} | change)
    with pytest.raises(NotImplementedError, match=f"{next(iter(change))} .* is not supported"):
        Model.load(tmp_path)


def test_an_adapter_of_another_model_is_refused(tmp_path):
    save_llama(tmp_path)
    for config, message in (
        ({"num_hidden_layers": 3}, "tensors that are no LoRA factors .* model.layers.2"),
        ({"hidden_size": 45}, r"lora_A.weight must have shape \[5, 54\] according to the base"),
    ):
        save_adapter(tmp_path / "lora", save_llama(tmp_path / "other", **config))
        with pytest.raises(ValueError, match=message):
            Model.load(tmp_path, adapter=tmp_path / "lora")
    with pytest.raises(FileNotFoundError, match=r"has no adapter_config\.json"):
        Model.load(tmp_path, adapter=tmp_path / "other")
    with pytest.raises(TypeError, match="adapter must be a Hugging Face id or a folder, but is 3"):
        Model.load(tmp_path, adapter=3)
