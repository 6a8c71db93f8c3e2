"""Checks of the decoder on an accelerator, against the CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from infini import rt
from infini.llm import Model

from support.batches import counts, decode_logits
from support.checkpoints import (
    edit_json,
    random_tokens,
    reference_logits,
    save_family,
    save_llama,
    save_tokenizer,
)
from support.families import MODELS

TRACE = "[INFINI_OPS_TRACE_CALLS] "
OPENED_DEVICES = """
import sys
from pathlib import Path
from infini.llm import Model
from support.standin import Standin

libraries, folder, device, tp = sys.argv[1:]
Model.load(folder, device, int(tp)).generate("Hi", raw=True, max_new_tokens=4).finish()
counters = Standin(Path(libraries)).counters()
print(*(index for index in range(3) if counters[f"contexts on device {index}"]))
"""


def ranks_on(platform):
    """Two, unless the machine has only one such device."""
    return min(2, rt.device_count(platform))


def save_bf16_model(folder, **config):
    """It has no stop token."""
    save_llama(folder, torch.bfloat16, **config)
    save_tokenizer(folder)
    edit_json(folder / "config.json", eos_token_id=[])
    return folder


def assert_within_rounding(folder, device, tp, logits_of, **options):
    """The device's logits are about as far from the CPU's in f32 as the CPU's own in bf16."""
    model = Model.load(folder, device, tp, **options)
    assert model.dtype == "bfloat16"
    exact = logits_of(Model.load(folder, "cpu"))
    rounding = logits_of(Model.load(folder, "cpu", tp, "bfloat16")) - exact
    error = logits_of(model) - exact
    assert np.linalg.norm(error) < 1.5 * np.linalg.norm(rounding)
    assert np.linalg.norm(error, axis=-1).max() < 3 * np.linalg.norm(rounding, axis=-1).max()
    return model


def assert_layers_run(folder, name, device):
    """In f32, since rounding would pick other experts. Two texts share the decode steps."""
    family, config = MODELS[name]
    reference = save_family(folder, family, **config)
    model, texts = (
        Model.load(folder, device, ranks_on(device), cache_tokens=512),
        [random_tokens(70), random_tokens(9)],
    )
    for text, logits in zip(texts, decode_logits(model, texts, 4), strict=True):
        np.testing.assert_allclose(logits, reference_logits(reference, text)[-4:], atol=5e-3)


def assert_family_runs(folder, family, device):
    """A prompt and decode steps on two ranks, which share one KV head."""
    shape = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 64}
    save_family(folder, family, torch.bfloat16, **shape)
    text = random_tokens(20)

    def logits_of(model):
        return np.concatenate([model.logits(text), decode_logits(model, [text], 4)[0]])

    assert_within_rounding(folder, device, ranks_on(device), logits_of)


def assert_stages_run(folder, device):
    """Two stages with a device each, through enough decode steps that any graph is replayed."""
    texts = [random_tokens(70), random_tokens(9)]

    def logits_of(model):
        return np.concatenate([model.logits(texts[0]), *decode_logits(model, texts, 6)])

    assert_within_rounding(folder, device, 1, logits_of, pp=2, cache_tokens=1024)


def assert_a_crowd_is_served(folder, device):
    """Texts with one prefix, which together name more blocks than the cache has."""
    block = rt.capabilities(device).kv_block_size
    prefix = random_tokens(2 * block + 3)
    texts = [prefix + random_tokens(4, seed) for seed in range(3)] + [random_tokens(9, 9)]

    def logits_of(model):
        decode_logits(model, [prefix], 1, salt="")
        return decode_logits(model, texts, 3, salt="")

    options = {"cache_tokens": 5 * block, "speculate": True}
    crowded = assert_within_rounding(folder, device, ranks_on(device), logits_of, **options)
    repeating = crowded.generate([7] * 12, max_new_tokens=12, logit_bias={7: 99})
    repeating.finish()
    assert repeating.token_ids == [7] * 12
    assert counts(crowded).right_guesses > 0 == counts(crowded).used


def traced_calls(errors):
    """The distinct ones. A driver or a library may write lines of its own among them."""
    lines = {line for line in errors.splitlines() if line.startswith(TRACE)}
    return [json.loads(line.removeprefix(TRACE)) for line in lines]


def traced_run(folder, device, tp, prompt, count):
    """Runs the command greedily. Returns its JSON, and each operator's slots."""
    command = [sys.executable, "-m", "infini", "generate", prompt, "--model", folder]
    command += [f"--device={device}", f"--tp={tp}", "--raw", "--json", "--temperature=0"]
    environment = os.environ | {"INFINI_OPS_TRACE_CALLS": "1"}
    process = subprocess.run(
        [*command, f"--max-new-tokens={count}"], capture_output=True, text=True, env=environment
    )
    assert process.returncode == 0, process.stderr[-2000:]
    slots = {}
    for event in traced_calls(process.stderr):
        if event["device_type"] == device:
            slots.setdefault(event["operator_name"], set()).add(event["implementation"])
    return json.loads(process.stdout), slots


def traced_generation(folder, device, prompt, count):
    """The slots of such a run, where each token is the CPU's best but for rounding."""
    result, slots = traced_run(folder, device, ranks_on(device), prompt, count)
    tokens = result["token_ids"]
    logits = Model.load(folder).logits(result["prompt_token_ids"] + tokens[:-1])[-count:]
    assert (logits.max(1) - logits[range(count), tokens] < 0.1 * logits.std(1)).all()
    return slots


def steady_step_counts(standin, model, steps, temperature=0):
    """How the stand-in's counters change over that many decode steps, once nothing has to grow."""

    def calls(tokens):
        with standin.counting() as change:
            options = {"max_new_tokens": tokens, "temperature": temperature}
            model.generate("Hello", raw=True, **options).finish()
        return change

    # Scratch memory takes two runs to reach its size.
    calls(4 + steps), calls(4 + steps)
    return calls(4 + steps) - calls(4)


def assert_gives_everything_back(standin, folder, device):
    def use():
        Model.load(folder, device, 2).generate("Hi", raw=True, max_new_tokens=4, seed=1).finish()

    use()
    with standin.no_leaks():
        use()


def opened_devices(standin, folder, device, tp):
    """By a new process that loads a model, generates and frees it."""
    command = [sys.executable, "-c", OPENED_DEVICES, standin.folder, folder, device, str(tp)]
    return list(map(int, subprocess.check_output(command, cwd=Path(__file__).parents[1]).split()))
