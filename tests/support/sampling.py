"""The operator `sample` in NumPy, and ways to call it."""

from types import SimpleNamespace

import numpy as np

from support.conformance import skip_unless_served

WHOLE = ("top_k", "seed", "position", "history", "prompt_length", "bias_tokens")
NEUTRAL = {
    "temperature": 1,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "history": (),
    "prompt_length": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "bias_tokens": (),
    "bias": (),
    "mask": None,
}


def mask_of(allowed):
    """Booleans `[..., V]` as llguidance's words. The bits past V are set."""
    padding = [(0, 0)] * (np.ndim(allowed) - 1) + [(0, -np.shape(allowed)[-1] % 32)]
    padded = np.pad(allowed, padding, constant_values=True)
    return np.packbits(padded, -1, "little").view("<i4")


def row_of(settings, row):
    """One row's settings, from arrays of one element or of one for each row."""
    given = {name: x[row % len(x)] for name, x in settings.items() if x is not None}
    return SimpleNamespace(**NEUTRAL | given)


def edited(logits, s):
    """A row's logits after the bias, the penalties and the mask."""
    logits = np.array(logits, float)
    for token, bias in zip(s.bias_tokens, s.bias, strict=True):
        if token >= 0:
            logits[token] += bias
    history = np.asarray(s.history, int)
    seen = np.unique(history[history >= 0])
    logits[seen] *= np.where(logits[seen] < 0, s.repetition_penalty, 1 / s.repetition_penalty)
    answer = history[s.prompt_length :]
    counts = np.bincount(answer[answer >= 0], minlength=len(logits))
    logits -= s.frequency_penalty * counts + s.presence_penalty * (counts > 0)
    if s.mask is not None:
        ids = np.arange(len(logits))
        logits += np.where(s.mask[ids // 32] >> ids % 32 & 1, 0, -np.inf)
    return logits


def distribution(logits, s, slack=0.0):
    """The probability of each token, or None if the row fails. `slack` widens the filters."""
    logits = edited(logits, s)
    if not np.isfinite(logits.max()):
        return None
    ranking = np.argsort(-logits, kind="stable")
    ranked = logits[ranking]
    weights = np.exp((ranked - ranked[0]) / (s.temperature or 1))
    if 0 < s.top_k < len(logits):
        weights[ranked < ranked[s.top_k - 1]] = 0
    if s.temperature == 0 or s.top_p == 0:
        weights[1:] = 0
    elif s.top_p < 1:
        weights[1:][np.cumsum(weights)[:-1] >= (s.top_p + slack) * weights.sum()] = 0
    weights[weights < s.min_p * (1 - slack)] = 0
    probabilities = np.empty_like(weights)
    probabilities[ranking] = weights / weights.sum()
    return probabilities


def sample(case, logits, top=None, **settings):
    """The outputs by slot. A setting is a number, or has a row for each row of logits."""
    skip_unless_served("sample", case.device, case.dtype)
    rows = len(logits)
    arguments = {"logits": case.tensor(logits), "tokens": case.output((rows,), "int64")}
    for name, value in settings.items():
        dtype = "int32" if name == "mask" else "int64" if name in WHOLE else "float64"
        arguments[name] = case.tensor(np.atleast_1d(value), dtype, host=True)
    if top is not None:
        arguments["logprobs"] = case.output((rows,), "float32")
        arguments["top_tokens"] = case.output((rows, top), "int32")
        arguments["top_logprobs"] = case.output((rows, top), "float32")
    return case.results(**arguments)


def draws(case, logits, count, **settings):
    """`count` tokens from one row of logits and of each setting, by slot."""
    rows = {name: np.repeat([value], count, 0) for name, value in settings.items()}
    rows = {"seed": 1, "position": np.arange(count)} | rows
    results = sample(case, np.tile(logits, (count, 1)), **rows)
    return {slot: outputs["tokens"] for slot, outputs in results.items()}


def assert_follows(tokens, probabilities):
    counts = np.bincount(tokens, minlength=len(probabilities))
    assert not counts[probabilities == 0].any()
    # Best first, so that a run cut short shows. By the Dvoretzky-Kiefer-Wolfowitz inequality a
    # fair sampler fails this once in 10^7 tries.
    for order in (np.argsort(-probabilities, kind="stable"), slice(None)):
        gap = abs(np.cumsum(counts[order] / len(tokens) - probabilities[order])).max()
        assert gap < np.sqrt(np.log(2e7) / (2 * len(tokens)))
    assert counts[probabilities * len(tokens) > 25].all()
