"""The decoder on two simulated devices."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from infini.llm import Model
from support.batches import decode_logits
from support.checkpoints import FAMILIES, random_tokens
from support.device_models import (
    assert_a_crowd_is_served,
    assert_family_runs,
    assert_gives_everything_back,
    assert_layers_run,
    assert_stages_run,
    assert_within_rounding,
    opened_devices,
    save_bf16_model,
    steady_step_counts,
)
from support.engine_sampling import assert_draws_as_the_operator
from support.families import MODELS, OF_EACH_LAYER
from support.serving import COMPLETIONS, serve

pytestmark = pytest.mark.usefixtures("standin")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_bf16_model(tmp_path_factory.mktemp("bf16"))


@pytest.mark.parametrize("tp", [1, 2])
def test_logits_are_the_cpu_s_within_rounding(folder, tp, device):
    assert_within_rounding(folder, device, tp, lambda model: model.logits(random_tokens(140)))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_the_cpu_s_within_rounding(tmp_path, family, device):
    assert_family_runs(tmp_path, family, device)


@pytest.mark.parametrize(
    "name", [x if x in OF_EACH_LAYER else pytest.param(x, marks=pytest.mark.full) for x in MODELS]
)
def test_each_kind_of_layer_gives_the_logits_of_transformers(tmp_path, name, device):
    assert_layers_run(tmp_path, name, device)


def test_the_server_answers_several_clients_as_the_library_does(folder, device):
    prompts = [random_tokens(length, length) for length in (3, 9, 20)]
    model = Model.load(folder, device, 2)
    expected = ["".join(model.generate(x, max_new_tokens=5, temperature=0)) for x in prompts]
    flags = f"--device={device}", "--tp=2"
    with serve(folder, *flags) as served, ThreadPoolExecutor(len(prompts)) as clients:
        bodies = [{"prompt": x, "max_tokens": 5, "temperature": 0} for x in prompts]
        answers = list(clients.map(lambda body: served.post(COMPLETIONS, body), bodies))
    assert [answer["choices"][0]["text"] for answer in answers] == expected


def test_a_batch_decodes_as_on_the_cpu(folder, device):
    texts = [random_tokens(length, length) for length in (5, 130, 20)]
    assert_within_rounding(folder, device, 2, lambda model: decode_logits(model, texts, 4))


def test_two_pipeline_stages(folder, device):
    assert_stages_run(folder, device)


def test_prefixes_are_shared_and_guesses_checked(folder, device):
    assert_a_crowd_is_served(folder, device)


def test_each_row_is_drawn_by_its_own_settings(folder, device):
    assert_draws_as_the_operator(Model.load(folder, device, 2), device)


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_decode_step_synchronizes_once_on_each_rank(standin, sdk, folder, device, temperature):
    steps = steady_step_counts(standin, Model.load(folder, device, 2), 5, temperature)
    assert steps["synchronizes on device 0"] == steps["synchronizes on device 1"] == 5
    assert steps[f"{sdk.prefix}Malloc"] == 0


def test_ranks_that_outgrow_their_buffers_do_not_wait_for_each_other(folder, device):
    model = Model.load(folder, device, 2)
    for count in (1, 20, 60, 200):
        assert np.isfinite(model.logits(random_tokens(count))).all()


def test_a_model_gives_everything_back(standin, folder, device):
    assert_gives_everything_back(standin, folder, device)


@pytest.mark.parametrize("devices", [[1], [1, 2]])
def test_only_the_given_devices_are_opened(standin, folder, devices, device):
    assert opened_devices(standin, folder, f"{device}:1", len(devices)) == devices
