"""What rounding costs: the mean KL divergence from f32, over a fixed text."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .models import FORMATS, Subject
from .peer import LLAMA_CPP

_TEXT = Path(__file__).with_name("text.txt")
# Its best 4-bit types that need no calibration, smallest first.
_FOUR_BITS = ("IQ4_XS", "Q4_K_S", "Q4_K_M")


@dataclass(frozen=True)
class Loss:
    nats: float
    bits_per_weight: float
    format: str


@functools.cache
def tokens(subject: Subject) -> list[int]:
    tokenizer = Tokenizer.from_file(str(subject.tokenizer))
    return list(tokenizer.encode(_TEXT.read_text(encoding="utf-8")).ids)


def _log_probabilities(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


@functools.lru_cache(maxsize=1)
def _reference(subject: Subject) -> NDArray[np.float32]:
    """The stored bf16 weights widen exactly, and all the arithmetic is f32."""
    return _log_probabilities(subject.load("bf16", "float32").logits(tokens(subject)))


def _mean_divergence(subject: Subject, logits: NDArray[np.float32]) -> float:
    rows = zip(_reference(subject), _log_probabilities(logits), strict=True)
    return float(np.mean([(np.exp(exact) * (exact - rough)).sum() for exact, rough in rows]))


def ours(subject: Subject, weights: str) -> Loss:
    model = subject.ours(weights)
    return Loss(
        _mean_divergence(subject, model.logits(tokens(subject))),
        model._runner.bits_per_weight,
        weights,
    )


@functools.cache
def theirs(subject: Subject, weights: str) -> Loss:
    """llama.cpp with f32 attention, which is its most exact."""
    settings = {"attention": "plain-f32", "repack": True, "batch": 512}
    with LLAMA_CPP.open(
        subject.file_for(LLAMA_CPP, weights), len(tokens(subject)), settings
    ) as engine:
        logits = engine.call("logits", tokens(subject))
        return Loss(
            _mean_divergence(subject, logits),
            engine.call("bits_per_weight"),
            FORMATS.get(weights, weights),
        )


def theirs_at(subject: Subject, bits: float) -> Loss:
    """Interpolated between its 4-bit types; outside them, the nearest one's."""
    below = None
    for weights in _FOUR_BITS:
        above = theirs(subject, weights)
        if above.bits_per_weight >= bits:
            break
        below = above
    if below is None or below is above:
        return above
    sizes, nats = (below.bits_per_weight, above.bits_per_weight), (below.nats, above.nats)
    return Loss(float(np.interp(bits, sizes, nats)), bits, f"{below.format} to {above.format}")
