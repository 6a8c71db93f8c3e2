"""Pipeline stages in one process give the bits of a single stage."""

import gc
import os

import numpy as np
import pytest
import torch
from infini.llm import Model
from support import gguf_files, schemes
from support.adapters import save_adapter
from support.batches import Watched, counts, decode_logits, take_step
from support.checkpoints import random_tokens, save_endless_model, save_family, save_llama
from support.families import MODELS, OF_EACH_LAYER


def assert_same_logits(folder, pp, **options):
    whole, cut = (Model.load(folder, pp=stages, **options) for stages in (1, pp))
    long, *texts = (
        [token % whole.vocab_size for token in random_tokens(count, count)]
        for count in (300, 70, 9, 41, 130)
    )
    np.testing.assert_array_equal(cut.logits(long), whole.logits(long))
    np.testing.assert_array_equal(decode_logits(cut, texts, 6), decode_logits(whole, texts, 6))
    return whole, cut


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    return save_endless_model(tmp_path_factory.mktemp("endless"))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("pp", "options"),
    [
        (2, {}),
        (5, {"dtype": "float32"}),
        (3, {"tp": 2, "dtype": "bfloat16"}),
        (2, {"tp": 3, "quantize": "int4"}),
    ],
)
def test_uneven_stages_in_each_format(tmp_path, tied, pp, options):
    save_llama(tmp_path, torch.bfloat16, num_hidden_layers=5, tie_word_embeddings=tied)
    assert_same_logits(tmp_path, pp, **options)


@pytest.mark.parametrize(
    "name",
    [
        name if name in (*OF_EACH_LAYER, "granite") else pytest.param(name, marks=pytest.mark.full)
        for name in MODELS
    ],
)
def test_each_kind_of_layer(tmp_path, name):
    family, config = MODELS[name]
    if "num_kv_shared_layers" in config:
        config = config | {"num_hidden_layers": 6, "layer_types": config["layer_types"][:2] * 3}
    save_family(tmp_path, family, torch.bfloat16, **config)
    assert_same_logits(tmp_path, 3 if config.get("num_hidden_layers", 2) > 2 else 2)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ("all-linear", {"tp": 2}),
        (["embed_tokens"], {}),
        (["embed_tokens", "lm_head"], {"quantize": "int4"}),
    ],
)
def test_an_adapter(tmp_path, tied, targets, options):
    base = save_family(tmp_path, "llama", tie_word_embeddings=tied)
    save_adapter(tmp_path / "lora", base, targets)
    assert_same_logits(tmp_path, 2, adapter=tmp_path / "lora", **options)


def test_a_checkpoint_whose_channels_are_reordered(tmp_path):
    schemes.save_quantized(tmp_path, schemes.gptq(reordered=True))
    assert_same_logits(tmp_path, 2, tp=2)


@pytest.mark.parametrize("options", [{}, {"tp": 2}])
def test_a_gguf_file_with_a_quantised_tied_embedding(tmp_path, options):
    _, tensors = gguf_files.small_llama()
    tensors |= {name.replace("blk.0", "blk.1"): each[::-1].copy() for name, each in tensors.items()}
    for name, each in tensors.items():
        if each.ndim == 2:
            tensors[name] = gguf_files.quantized(each, gguf_files.Type.Q4_0)
    keys = {"llama.block_count": 2, "llama.context_length": 400}
    assert_same_logits(gguf_files.save_small(tmp_path / "a.gguf", keys, tensors), 2, **options)


def test_stages_hold_each_weight_once(tmp_path):
    save_llama(tmp_path, num_hidden_layers=6)
    whole, cut = (Model.load(tmp_path, pp=pp)._runner for pp in (1, 3))
    assert cut.weight_bytes == pytest.approx(whole.weight_bytes, rel=0.01)


@pytest.mark.parametrize("drafts", [False, True])
def test_a_crowd_with_little_memory_gets_the_answers_of_one_stage(endless, drafts):
    def answers(model):
        options = {"max_new_tokens": 60, "logprobs": 1, "logit_bias": {1: 9, 2: 9}}
        crowd = model.generate([[1, 2] * 20 + [index] for index in range(6)], **options)
        crowd.append(model.generate([3], regex="[a-c]{9}", temperature=1, seed=1, logprobs=0))
        dropped = model.generate([4], **options)
        next(crowd[0])
        dropped.close()
        return [(each.finish(), each.logprobs) for each in crowd]

    cut = Model.load(endless, pp=2, cache_tokens=160, draft=endless if drafts else None)
    assert answers(cut) == answers(Model.load(endless))
    assert counts(cut).preemptions > 0
    assert counts(cut).right_guesses > 0


def test_a_request_that_is_cancelled_under_way_gets_no_more_logits(endless):
    model = Model.load(endless, pp=2, speculate=False)
    tasks = [Watched(model, [token], 50) for token in (1, 2)]
    for _ in range(6):
        take_step(model)
    for task in tasks:
        model._loop.cancel(task)
    written = [task.logits.copy() for task in tasks]
    model.generate([3], max_new_tokens=4).finish()
    np.testing.assert_array_equal([task.logits for task in tasks], written)


def test_a_model_that_is_dropped_with_steps_under_way_leaves_no_thread(endless):
    Model.load(endless).logits([1] * 200)
    gc.collect()
    before = set(os.listdir("/proc/self/task"))  # noqa: PTH208
    model = Model.load(endless, tp=2, pp=2)
    answers = model.generate([[1], [2], [3]], max_new_tokens=999)
    next(answers[0])
    del model, answers
    gc.collect()
    assert set(os.listdir("/proc/self/task")) <= before  # noqa: PTH208


@pytest.mark.parametrize(
    ("pp", "kind", "message"),
    [
        (3, ValueError, "pp must be from 1 to 2, the model's count of layers .* but is 3"),
        (0, ValueError, "pp must be .*but is 0"),
        ("2", TypeError, "pp must be"),
    ],
)
def test_a_bad_count_of_stages(endless, pp, kind, message):
    with pytest.raises(kind, match=message):
        Model.load(endless, pp=pp)


def test_layers_that_share_a_cache_stay_in_one_stage(tmp_path):
    save_family(tmp_path, MODELS["gemma4 shared"][0], **MODELS["gemma4 shared"][1])
    with pytest.raises(ValueError, match="pp must be from 1 to 1,"):
        Model.load(tmp_path, pp=2)
