"""The decoder on two simulated devices."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from infini.llm import Model
from support.checkpoints import edit_json, random_tokens, save_llama, save_tokenizer

pytestmark = pytest.mark.usefixtures("standin")

TRACE = "[INFINI_OPS_TRACE_CALLS] "


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bf16")
    save_llama(folder, torch.bfloat16)
    save_tokenizer(folder)
    edit_json(folder / "config.json", eos_token_id=[])
    return folder


@pytest.mark.parametrize("tp", [1, 2])
def test_logits_are_the_cpu_s_within_rounding(folder, tp):
    model, tokens = Model.load(folder, "ascend", tp), random_tokens(140)
    assert model.dtype == "bfloat16"
    exact = Model.load(folder, "cpu").logits(tokens)
    rounding = np.linalg.norm(Model.load(folder, "cpu", tp, "bfloat16").logits(tokens) - exact)
    assert np.linalg.norm(model.logits(tokens) - exact) < 1.5 * rounding


def test_the_command_decodes_with_fused_attention_and_the_custom_kernels(folder):
    command = [sys.executable, "-m", "infini", "generate", "Hello" * 25, "--model", folder]
    command += ["--device=ascend", "--tp=2", "--raw", "--json", "--temperature=0"]
    environment = os.environ | {"INFINI_OPS_TRACE_CALLS": "1"}
    process = subprocess.run(
        [*command, "--max-new-tokens=8"], capture_output=True, text=True, env=environment
    )
    assert process.returncode == 0, process.stderr[-2000:]

    # The tokens cross into a second block, and each is the CPU's best but for rounding.
    result = json.loads(process.stdout)
    tokens = result["token_ids"]
    logits = Model.load(folder).logits(result["prompt_token_ids"] + tokens[:-1])[-8:]
    assert (logits.max(1) - logits[range(8), tokens] < 0.1 * logits.std(1)).all()

    slots = {}
    for line in process.stderr.splitlines():
        event = json.loads(line.removeprefix(TRACE))
        if event["device_type"] == "ascend":
            slots.setdefault(event["operator_name"], set()).add(event["implementation"])
    for name in ("FlashAttnVarlenFunc", "FlashAttnWithKvcache", "RmsNorm", "FusedAddRmsNorm"):
        assert slots[name] == {0}, name


def test_a_decode_step_synchronizes_once_on_each_rank(standin, folder):
    model = Model.load(folder, "ascend", 2)

    def counts(tokens):
        with standin.counting() as change:
            model.generate("Hello", raw=True, max_new_tokens=tokens, temperature=0).finish()
        return change

    # Scratch memory takes two runs to reach its size.
    counts(9), counts(9)
    steps = counts(9) - counts(4)
    assert steps["synchronizes on device 0"] == steps["synchronizes on device 1"] == 5
    layers, ranks = 2, 2
    assert steps["aclnnFusedInferAttentionScoreV3"] == 5 * layers * ranks
    assert steps["aclnnRmsNorm"] == steps["aclrtMalloc"] == 0


def test_ranks_that_outgrow_their_buffers_do_not_wait_for_each_other(folder):
    model = Model.load(folder, "ascend", 2)
    for count in (1, 20, 60, 200):
        assert np.isfinite(model.logits(random_tokens(count))).all()


def test_a_model_gives_everything_back(standin, folder):
    def use():
        Model.load(folder, "ascend", 2).generate("Hi", raw=True, max_new_tokens=3, seed=1).finish()

    use()
    with standin.no_leaks():
        use()
