"""Which tensors a folder's model is made of, and folders that hold something else."""

import math

import pytest
import torch
from infini.llm import Model
from safetensors.torch import load_file, save_file
from support.checkpoints import assert_matches, edit_json, save_llama

QUERY = "model.layers.0.self_attn.q_proj"


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    save_file(edit({name: tensor.clone() for name, tensor in load_file(path).items()}), path)


def in_transformers(folder):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.filterwarnings("error")
def test_saved_buffers_of_any_type_are_passed_over(small, folder):
    buffers = {
        "model.layers.0.self_attn.rotary_emb.cos_cached": torch.ones(3, 5),
        "model.layers.0.self_attn.rotary_emb.sin_cached": torch.ones(3, 5, dtype=torch.float64),
        "model.rotary_emb.inv_freq": torch.ones(8),
        "model.position_ids": torch.arange(7),
        "model.causal_mask": torch.ones(3, 3, dtype=torch.bool),
    }
    edit_tensors(folder, lambda tensors: tensors | buffers)
    assert_matches(Model.load(folder), small.reference)


def test_other_surplus_tensors_are_named_and_unused_as_in_transformers(folder):
    edit_json(folder / "config.json", num_hidden_layers=1)
    with pytest.warns(UserWarning, match=r"9 tensors that are not part.*model\.layers\.1\."):
        assert_matches(Model.load(folder), in_transformers(folder))


@pytest.mark.parametrize(
    "rename", [lambda name: name.removeprefix("model."), lambda name: f"model.{name}"]
)
def test_the_name_of_the_body_may_be_absent_or_doubled(small, folder, rename):
    edit_tensors(folder, lambda tensors: {rename(name): x for name, x in tensors.items()})
    assert_matches(Model.load(folder), small.reference)
    assert_matches(Model.load(folder), in_transformers(folder))


def test_the_config_may_name_the_weights(small, folder):
    (folder / "model.safetensors").rename(folder / "chosen.safetensors")
    (folder / "model.safetensors").write_text("older")
    edit_json(folder / "config.json", transformers_weights="chosen.safetensors")
    assert_matches(Model.load(folder), small.reference)
    edit_json(folder / "config.json", transformers_weights="../chosen.safetensors")
    with pytest.raises(ValueError, match="outside the model's folder"):
        Model.load(folder)


def test_an_adapter_inside_its_base_is_refused(folder):
    edit_tensors(folder, lambda tensors: tensors | {f"{QUERY}.lora_A.weight": torch.ones(2, 54)})
    with pytest.raises(NotImplementedError, match=r"lora_A\.weight belongs to a PEFT adapter"):
        Model.load(folder)


@pytest.mark.parametrize(
    ("file", "changes", "kind"),
    [
        ("modules.json", {}, "an embedding model"),
        ("config.json", {"model_type": "bert", "architectures": ["BertModel"]}, "an embedding"),
        ("config.json", {"architectures": ["LlamaModel"]}, "an embedding model"),
        ("config.json", {"architectures": ["LlamaForSequenceClassification"]}, "a classifier"),
    ],
)
def test_a_model_that_writes_no_text_is_told_what_it_is(folder, file, changes, kind):
    edit_tensors(folder, lambda tensors: {k: x for k, x in tensors.items() if "lm_head" not in k})
    edit_json(folder / file, **changes)
    with pytest.raises(NotImplementedError, match=f"is {kind}.*not a model that writes text"):
        Model.load(folder)


def test_with_a_tied_head_only_a_plain_body_writes_text(tmp_path):
    reference = save_llama(tmp_path, tie_word_embeddings=True)
    reference.model.save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match=r"without a head \(LlamaModel\)"):
        assert_matches(Model.load(tmp_path), reference)
    edit_json(tmp_path / "modules.json")
    with pytest.raises(NotImplementedError, match="is an embedding model"):
        Model.load(tmp_path)


def test_an_embedding_model_with_a_whole_head_loads_with_a_warning(small, folder):
    edit_json(folder / "modules.json")
    with pytest.warns(UserWarning, match="is an embedding model"):
        assert_matches(Model.load(folder), small.reference)


def spoil(folder, name, place, value=math.nan):
    def edit(tensors):
        tensors[name].view(-1)[place] = value
        return tensors

    edit_tensors(folder, edit)


@pytest.mark.parametrize("options", [{}, {"tp": 2}, {"dtype": "bfloat16"}, {"quantize": "int8"}])
def test_one_nan_in_any_tensor_fails_the_answer(small, folder, options):
    original = load_file(small.folder / "model.safetensors")
    for name in sorted(original.keys() - {"model.embed_tokens.weight"}):
        save_file(original, folder / "model.safetensors")
        spoil(folder, name, -1)
        for temperature in (0, 1):
            with pytest.raises(RuntimeError, match="a weight in the checkpoint is NaN"):
                Model.load(folder, **options).generate([1, 2], temperature=temperature).finish()


@pytest.mark.parametrize("option", ["dtype", "kv_dtype"])
def test_an_overflow_names_float16(folder, option):
    spoil(folder, "model.layers.0.self_attn.v_proj.weight", slice(None), 6e4)
    assert Model.load(folder).generate([1, 2], max_new_tokens=3).finish() is not None
    with pytest.raises(RuntimeError, match=rf"float16 overflowed \(use another {option}"):
        Model.load(folder, **{option: "float16"}).generate([1, 2], max_new_tokens=3).finish()


@pytest.mark.parametrize("tp", [1, 2])
def test_a_failed_answer_harms_no_other(load, small, folder, tp):
    spoil(folder, "model.embed_tokens.weight", 7 * 54)
    model, options = load(folder, tp), {"max_new_tokens": 6, "logit_bias": {7: -math.inf}}
    expected = load(small.folder, tp).generate([1, 2], **options).finish()
    bad, good = model.generate([[7] * 40, [1, 2]], **options)
    assert good.finish() == expected
    for _ in range(2):
        with pytest.raises(RuntimeError, match="token 1 of the answer are NaN"):
            bad.finish()
    assert (bad.token_ids, bad.finish_reason) == ([], "error")
    # These get the blocks that hold its NaNs.
    assert [each.finish() for each in model.generate([[1, 2]] * 4, **options)] == [expected] * 4


def test_banning_every_token_is_named(small):
    bias = dict.fromkeys(range(263), -math.inf)
    with pytest.raises(RuntimeError, match=r"logit_bias.*ban them all"):
        Model.load(small.folder).generate([1], logit_bias=bias).finish()
