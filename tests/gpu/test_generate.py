"""The decoder on GPUs. The tests that need no `standin` also run on real ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
import transformers
from infini.llm import Model
from support.batches import Dictated, counts, decode_logits, finish, take_step
from support.checkpoints import FAMILIES, random_tokens
from support.device_models import (
    assert_a_crowd_is_served,
    assert_family_runs,
    assert_gives_everything_back,
    assert_layers_run,
    assert_stages_run,
    assert_within_rounding,
    opened_devices,
    ranks_on,
    save_bf16_model,
    steady_step_counts,
    traced_calls,
    traced_generation,
)
from support.device_ranks import LIBRARIES, devices_of
from support.engine_sampling import assert_draws_as_the_operator
from support.families import MODELS, OF_EACH_LAYER
from support.runtime_calls import UNKNOWN

RANKS = 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # Heads of a size that the tensor cores take.
    config = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
    return save_bf16_model(tmp_path_factory.mktemp("bf16"), **config)


@pytest.fixture
def model(folder, device):
    return Model.load(folder, device, ranks_on(device))


@pytest.fixture
def runtime_name(device):
    return lambda function: LIBRARIES[device].runtime_prefix + function


def answer(model, count=6):
    # With a prefix in the cache, the prompt would be one more decode step.
    options = {"temperature": 1, "seed": 1, "cache_salt": str(counts(model).steps)}
    generation = model.generate("Hello", raw=True, max_new_tokens=count, **options)
    generation.finish()
    return generation.token_ids


@pytest.mark.parametrize("tp", [1, 2])
def test_logits_are_the_cpu_s_within_rounding(folder, device, tp):
    def logits_of(model):
        text = random_tokens(70)
        # A prompt, then a step that runs eagerly, then steps from a graph.
        return np.concatenate([model.logits(text), decode_logits(model, [text], 4)[0]])

    devices_of(device, tp)
    assert_within_rounding(folder, device, tp, logits_of)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_the_cpu_s_within_rounding(tmp_path, family, device):
    assert_family_runs(tmp_path, family, device)


@pytest.mark.parametrize("name", OF_EACH_LAYER)
def test_each_kind_of_layer_gives_the_logits_of_transformers(tmp_path, name, device):
    if MODELS[name][0] not in transformers.CONFIG_MAPPING:
        pytest.skip(f"Transformers {transformers.__version__} lacks this family")
    assert_layers_run(tmp_path, name, device)


def test_replays_are_right_across_a_bucket_and_a_growth_of_the_cache(standin, folder, device):
    steps = 26

    def logits_of(model):
        # This zeroes 17 blocks of 16 tokens, and fills the rotary table for 256 positions.
        model.logits([1])
        blocks = counts(model).extent
        logits = decode_logits(model, [random_tokens(252 + steps)], steps)
        grew.append(counts(model).extent > blocks)
        return logits

    grew = []
    with standin.counting() as change:
        assert_within_rounding(folder, device, RANKS, logits_of)
    assert grew[-1]
    # Only the first step with the wider table is not replayed.
    assert change["graph launches"] == RANKS * (steps - 1)


def test_batches_are_padded_to_the_size_of_a_graph(standin, folder, device, runtime_name):
    texts = [random_tokens(length, length) for length in (9, 5, 35, 18)]

    def logits_of(model):
        return np.concatenate([decode_logits(model, texts[first:], 3) for first in (1, 2, 0)])

    with standin.counting() as change:
        assert_within_rounding(folder, device, RANKS, logits_of)
    assert change["graph launches"] == RANKS * (2 + 2 + 3)
    assert change[runtime_name("StreamBeginCapture")] == RANKS * 2


def test_two_pipeline_stages(folder, device):
    devices_of(device, 2)
    assert_stages_run(folder, device)


def test_prefixes_are_shared_and_guesses_checked(folder, device):
    assert_a_crowd_is_served(folder, device)


def test_each_row_is_drawn_by_its_own_settings(model, device):
    assert_draws_as_the_operator(model, device)


def test_a_profile_bypasses_the_graphs_while_it_lasts(standin, model):
    expected = answer(model)
    model._runner.start_profile()
    with standin.counting() as profiled:
        assert answer(model) == expected
    calls = {name: count for name, count, _ in model._runner.stop_profile()}
    with standin.counting() as afterwards:
        assert answer(model) == expected
    assert calls["AllGather"] == len(expected)
    assert (profiled["graph launches"], afterwards["graph launches"]) == (0, RANKS * 5)


@pytest.mark.parametrize(
    "option", [{"quantize": "int8"}, {"quantize": "int4"}, {"kv_dtype": "float16"}], ids=str
)
def test_the_cpu_s_formats_give_its_logits(folder, device, option):
    def logits_on(device, tp):
        model = Model.load(folder, device, tp, dtype="float32", **option)
        return np.concatenate([model.logits(text), decode_logits(model, [text], 4)[0]])

    text, tp = random_tokens(20), ranks_on(device)
    expected = logits_on("cpu", tp)
    # The CPU rounds the inputs of integer weights.
    share = 0.05 if "quantize" in option else 0.005
    assert np.linalg.norm(logits_on(device, tp) - expected) < share * np.linalg.norm(expected)


def test_the_command_runs_in_native_slots(folder, device):
    slots = traced_generation(folder, device, "Hello" * 5, 10)
    assert {"PackedLinear", "PagedAttention", "RotateAndCache", "Sample"} < set(slots)
    assert slots.pop("PackWeight") == {7}
    assert slots == {name: {0} for name in slots}


def test_no_kind_of_layer_runs_a_composed_operator(device):
    code = f"""if True:
        from infini._cli.selftest_models import CONFIGS, _logits
        import sys
        print("NCCL WARN as a vendor's library may", file=sys.stderr)
        for name in CONFIGS:
            _logits(name, {device!r}, "float16", None)
    """
    environment = os.environ | {"INFINI_OPS_TRACE_CALLS": "1"}
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True
    )
    calls = traced_calls(process.stderr)
    assert {"GatedDeltaRule", "SelectKeyGroups"} < {call["operator_name"] for call in calls}
    assert {call["operator_name"] for call in calls if call["implementation"]} == {"PackWeight"}


@pytest.mark.parametrize("texts", [1, 3, 9])
def test_a_decode_step_has_at_most_nine_nodes_a_layer(standin, tmp_path, device, texts):
    def nodes(layers):
        shape = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 1}
        folder = tmp_path / str(layers)
        save_bf16_model(folder, num_hidden_layers=layers, head_dim=64, **shape)
        # Attention splits its keys, but not into more blocks than the emulator's small grids hold.
        model = Model.load(folder, device, context_length=160)
        prompts = [random_tokens(140 if seed == 0 else 5, seed) for seed in range(texts)]
        with standin.counting() as change:
            decode_logits(model, prompts, 3)
        assert change["non-blocking captures"] == 1
        return change["graph nodes"]

    assert 0 < nodes(2) - nodes(1) <= 9


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_steady_step_is_one_graph_and_one_wait_a_rank(standin, model, runtime_name, temperature):
    steps = steady_step_counts(standin, model, 3, temperature)
    assert steps["synchronizes on device 0"] == steps["synchronizes on device 1"] == 3
    assert steps["graph launches"] == 3 * RANKS
    # Each rank's inputs, and the token.
    assert steps[runtime_name("MemcpyAsync")] == 3 * (RANKS + 1)
    assert steps[runtime_name("Malloc")] == steps[runtime_name("StreamBeginCapture")] == 0


def test_no_rank_allocates_while_a_collective_waits_for_another(standin, folder, device):
    """Each new model's first steps make BLAS handles and scratch memory, as do first logprobs."""
    with standin.counting() as change:
        for _ in range(6):
            model = Model.load(folder, device, RANKS, cache_tokens=1024)
            model.generate(random_tokens(3), max_new_tokens=4).finish()
            model.generate(random_tokens(150), max_new_tokens=4, logprobs=2).finish()
    assert change["allocations that could hang"] == 0


def test_a_capture_leaves_the_null_stream_to_other_threads(standin, model):
    with standin.counting() as change:
        answer(model)
    assert (change["blocking captures"], change["non-blocking captures"]) == (0, RANKS)


@pytest.mark.parametrize("function", ["StreamBeginCapture", "GraphInstantiate"])
def test_no_rank_replays_what_one_cannot_capture(standin, folder, device, runtime_name, function):
    expected, model = answer(Model.load(folder, device, RANKS)), Model.load(folder, device, RANKS)
    with standin.failing(runtime_name(function), UNKNOWN), standin.counting() as change:
        assert answer(model) == expected
    # Of five decode steps, the first is never captured, and the third is the next attempt.
    assert change["graph launches"] == 3 * RANKS


def test_a_shape_whose_calls_fail_in_capture_stays_eager(standin, model, runtime_name):
    text = random_tokens(7)
    expected = decode_logits(model, [text, text], 5)[0]
    task = Dictated(model, text, 5)
    take_step(model)
    with standin.counting() as change:
        take_step(model)
        for _ in range(2):
            # A launch on one rank, some way into the step.
            with standin.failing(runtime_name("LaunchKernel"), UNKNOWN, skip=9):
                take_step(model)
        logits = finish(model, [task])[0].logits[1:]
    assert change["graph launches"] == 0
    assert change[runtime_name("StreamBeginCapture")] == 2 * RANKS
    assert np.linalg.norm(logits - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("function", ["GraphLaunch", "MemcpyAsync"])
def test_a_rank_that_fails_leaves_none_waiting(standin, model, runtime_name, function):
    answer(model)
    failure = standin.failing(runtime_name(function), UNKNOWN, skip=1)
    with failure, pytest.raises(RuntimeError, match=runtime_name(function)):
        answer(model)
    with pytest.raises(RuntimeError, match="load the model again"):
        answer(model)


def test_a_model_gives_everything_back(standin, folder, device):
    assert_gives_everything_back(standin, folder, device)


@pytest.mark.parametrize("devices", [[1], [1, 2]])
def test_only_the_given_devices_are_opened(standin, folder, device, devices):
    assert opened_devices(standin, folder, f"{device}:1", len(devices)) == devices
