"""`sample` against the logits processors of Transformers, in the order of its `generate`."""

import numpy as np
import pytest
import torch
import transformers
from support.case import Case
from support.sampling import assert_follows, draws, mask_of, sample

VOCABULARY = 50


def random_settings(rng):
    return {
        "temperature": rng.choice([0.5, 1.0, 1.7]),
        "top_k": rng.choice([1, 4, 20, VOCABULARY]),
        "top_p": rng.choice([0.3, 0.8, 0.95, 1.0]),
        "min_p": rng.choice([0.0, 0.05, 0.3]),
        "history": rng.integers(VOCABULARY, size=30),
        "prompt_length": rng.integers(30),
        "repetition_penalty": rng.choice([0.7, 1.0, 1.3, 3.0]),
        "bias_tokens": rng.choice(np.arange(1, VOCABULARY), 8, replace=False),
        "bias": [-np.inf, *rng.normal(size=7) * 2],
    }


def processed(logits, allowed, s):
    """The scores that `generate` would be greedy on, and the probabilities it would draw by."""
    biases = {(int(t),): float(bias) for t, bias in zip(s["bias_tokens"], s["bias"], strict=True)}
    processors = [
        transformers.SequenceBiasLogitsProcessor(biases),
        transformers.RepetitionPenaltyLogitsProcessor(float(s["repetition_penalty"])),
        transformers.SuppressTokensLogitsProcessor(np.flatnonzero(~allowed).tolist()),
    ]
    warpers = [
        transformers.TemperatureLogitsWarper(float(s["temperature"])),
        transformers.TopKLogitsWarper(int(s["top_k"])),
        transformers.TopPLogitsWarper(float(s["top_p"])),
        transformers.MinPLogitsWarper(float(s["min_p"])),
    ]
    history = torch.tensor(s["history"])[None]
    scores = transformers.LogitsProcessorList(processors)(history, torch.tensor(logits)[None])
    warped = transformers.LogitsProcessorList(warpers)(history, scores.clone())
    return scores[0].numpy(), warped[0].double().softmax(0).numpy()


@pytest.mark.parametrize("seed", range(40))
def test_tokens_and_logprobs_are_those_of_transformers(seed):
    rng, case = np.random.default_rng(seed), Case("sample", "cpu", "float32")
    logits = rng.standard_normal(VOCABULARY, np.float32) * 2
    allowed, settings = rng.random(VOCABULARY) < 0.8, random_settings(rng)
    scores, probabilities = processed(logits, allowed, settings)
    settings["mask"] = mask_of(allowed)
    for tokens in draws(case, logits, 5000, **settings).values():
        assert_follows(tokens, probabilities)

    greedy = {name: [value] for name, value in settings.items()} | {"temperature": 0}
    logprobs = torch.tensor(logits).log_softmax(0)
    best = logprobs.topk(5)
    for outputs in sample(case, [logits], 5, **greedy).values():
        assert outputs["tokens"] == scores.argmax()
        assert outputs["top_tokens"][0].tolist() == best.indices.tolist()
        np.testing.assert_allclose(outputs["logprobs"], logprobs[scores.argmax()], atol=1e-5)
        np.testing.assert_allclose(outputs["top_logprobs"][0], best.values, atol=1e-5)
