"""The kernels that the decoder reaches. tests/sdk_backends has its results."""

import numpy as np
import pytest
import torch
from infini.llm import Model
from support.batches import decode_logits
from support.checkpoints import random_tokens, save_family, save_tokenizer
from support.device_models import (
    assert_within_rounding,
    save_bf16_model,
    steady_step_counts,
    traced_generation,
    traced_run,
)
from support.families import MODELS

pytestmark = pytest.mark.usefixtures("standin")

ATTENTION = "aclnnFusedInferAttentionScoreV4"
STEPS = 5


def library_calls(counts):
    """Of aclnn, of AscendC kernels and of copies; not their first phases."""
    kinds = ("aclnn", "aclrtlaunch_", "aclrtMemcpy", "aclrtMemset")
    return sum(
        n for name, n in counts.items() if name.startswith(kinds) and "Workspace" not in name
    )


def batch_step_counts(standin, model, sequences, **options):
    """Those of one steady step."""

    def counts(tokens):
        prompts = [[7 + i] for i in range(sequences)]
        with standin.counting() as change:
            answers = [model.generate(x, max_new_tokens=tokens, **options) for x in prompts]
            for answer in answers:
                answer.finish()
        return change

    counts(4), counts(4)
    return counts(4) - counts(3)


def test_a_step_runs_no_composed_operator(tmp_path):
    # The tokens cross into a second block.
    slots = traced_generation(save_bf16_model(tmp_path), "ascend", "Hello" * 25, 8)
    assert {"PagedAttention", "PackedLinear", "RotateAndCache", "Sample"} <= slots.keys()
    del slots["PackWeight"]
    assert set().union(*slots.values()) == {0}


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_steady_step_is_one_graph_and_an_update_for_each_layer(standin, tmp_path, ranks):
    model = Model.load(save_bf16_model(tmp_path, num_hidden_layers=3), "ascend", ranks)
    steps = steady_step_counts(standin, model, STEPS, temperature=1)
    assert steps["aclmdlRIExecuteAsync"] == steps["synchronizes"] == STEPS * ranks
    assert steps[ATTENTION] == 3 * STEPS * ranks
    # The inputs of each rank; then the settings, a sort, the draw and the tokens.
    assert library_calls(steps) - steps[ATTENTION] == STEPS * (ranks + 4)
    assert steps["aclrtMalloc"] == steps["aclrtMallocHost"] == steps["HcclAllReduce"] == 0


@pytest.mark.parametrize(("sequences", "most"), [(1, 10), (3, 11)])
def test_a_layer_outside_a_graph_has_few_calls(standin, tmp_path, sequences, most):
    def step(layers):
        folder = tmp_path / str(layers)
        model = Model.load(save_bf16_model(folder, num_hidden_layers=layers), "ascend")
        with standin.always_failing("aclmdlRICaptureBegin", 207000):
            return batch_step_counts(standin, model, sequences)

    shallow, deep = step(1), step(2)
    assert deep[ATTENTION] == 2
    assert library_calls(deep) - library_calls(shallow) == most
    assert (deep["synchronizes"], deep["aclrtMalloc"]) == (1, 0)


def test_sampling_a_batch_with_every_option_has_few_calls(standin, tmp_path):
    model = Model.load(save_bf16_model(tmp_path), "ascend")
    options = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0.01, "logprobs": 3}
    options |= {"repetition_penalty": 1.2, "logit_bias": {5: 1.0}}
    step = batch_step_counts(standin, model, 20, **options)
    # Beside the step's inputs: the settings, the edits, two sorts, the draw and the results.
    assert library_calls(step) - step[ATTENTION] == 1 + 6
    assert (step["synchronizes"], step["aclrtMalloc"], step["aclrtMallocHost"]) == (1, 0, 0)


def test_replayed_steps_follow_their_sequences_across_blocks(standin, tmp_path):
    texts = [random_tokens(length, length) for length in (131, 9, 40)]
    with standin.counting() as change:
        folder = save_bf16_model(tmp_path)
        assert_within_rounding(folder, "ascend", 2, lambda model: decode_logits(model, texts, 6))
    assert change["aclmdlRIExecuteAsync"] >= 2 * 3


REAL_HEADS = {"head_dim": 64}
REAL_LATENTS = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "head_dim": 64}


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("gpt_oss", REAL_HEADS),
        ("mistral", REAL_HEADS),
        ("qwen3_5_moe", REAL_HEADS),
        ("gemma4 experts", REAL_HEADS | {"global_head_dim": 512}),
        ("deepseek_v3", REAL_LATENTS),
    ],
)
def test_no_attention_or_product_is_composed(standin, tmp_path, name, sizes):
    """With the head sizes of real models, on which the fused kernel insists."""
    family, config = MODELS[name]
    save_family(tmp_path, family, torch.bfloat16, **config | sizes)
    save_tokenizer(tmp_path)
    slots = traced_run(tmp_path, "ascend", 1, "Hello" * 9, 3)[1]
    for operator in {"PagedAttention", "PackedLinear", "ExpertLinear"} & slots.keys():
        assert slots[operator] == {0}, operator
    assert "PagedAttention" in slots

    # Rounding may pick another expert for a few tokens.
    texts = [random_tokens(70), random_tokens(9)]
    with standin.counting() as change:
        actual = np.concatenate(decode_logits(Model.load(tmp_path, "ascend"), texts, 6))
    exact, rounded = (
        np.concatenate(decode_logits(Model.load(tmp_path, "cpu", 1, dtype), texts, 6))
        for dtype in ("float32", "bfloat16")
    )
    errors = [np.median(np.linalg.norm(x - exact, axis=-1)) for x in (actual, rounded)]
    assert errors[0] < 2 * errors[1]
    # The composed recurrent operators cannot be captured.
    assert (change["aclmdlRIExecuteAsync"] > 0) == ("GatedDeltaRule" not in slots)


@pytest.mark.parametrize("quantize", ["int8", "int4"])
def test_a_quantised_model_unpacks_its_weights_in_a_graph(standin, tmp_path, quantize):
    folder, texts = save_bf16_model(tmp_path), [random_tokens(20)]
    model = Model.load(folder, "ascend", quantize=quantize)
    with standin.counting() as change:
        [actual] = decode_logits(model, texts, 5)
    [wide] = decode_logits(Model.load(folder, "ascend", 1, "float32", quantize=quantize), texts, 5)
    exact, rounded = (
        decode_logits(Model.load(folder, "cpu", 1, dtype), texts, 5)[0]
        for dtype in ("float32", "bfloat16")
    )
    assert np.linalg.norm(actual - wide) < 3 * np.linalg.norm(rounded - exact)
    assert change["aclrtlaunch_infini_unpack_weights"] > 0 < change["aclmdlRIExecuteAsync"]
