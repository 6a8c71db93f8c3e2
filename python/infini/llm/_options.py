"""How tokens are chosen and when to stop: the caller's wishes, over the model's defaults."""

import secrets
import warnings
from dataclasses import dataclass
from typing import NamedTuple

from . import _numbers
from ._settings import Settings

# Settings of Transformers that change its tokens, with the value at which each does nothing.
_NOT_APPLIED = {
    "bad_words_ids": [],
    "begin_suppress_tokens": [],
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "min_p": 0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "repetition_penalty": 1,
    "sequence_bias": [],
    "stop_strings": [],
    "suppress_tokens": [],
    "typical_p": 1,
}


class Sampling(NamedTuple):
    temperature: float
    top_k: int
    top_p: float
    min_p: float = 0
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    seed: int = 0
    prompt_length: int = 0
    bias: tuple[tuple[int, float], ...] = ()


class Defaults:
    """What `generation_config.json` and `config.json` ask for."""

    def __init__(self, generation: Settings, config: Settings) -> None:
        self.samples: bool = generation.choice("do_sample", False, True)
        # As in Transformers, the rest counts only for a model that samples.
        sampling = generation if self.samples else Settings.read(None)
        self.temperature = sampling.real("temperature", 1.0)
        self.top_k = sampling.count("top_k", 0, lowest=0)
        self.top_p = sampling.real("top_p", 1.0, highest=1)
        stated = "eos_token_id" in generation.values | config.values
        self.stop_token_ids = _end_tokens(generation) | _end_tokens(config) if stated else None
        for key, neutral in _NOT_APPLIED.items():
            if generation.get(key, neutral) != neutral:
                message = f"{generation.origin}: {key} is not supported, and is not applied"
                warnings.warn(message, stacklevel=4)


def _end_tokens(settings: Settings) -> frozenset[int]:
    value = settings.get("eos_token_id", [])
    tokens = value if isinstance(value, list) else [value]
    if not all(isinstance(token, int) for token in tokens):
        raise ValueError(f"{settings.origin}: eos_token_id must hold integers, but is {value!r}")
    return frozenset(tokens)


@dataclass(frozen=True)
class Options:
    """Checks its values. None leaves the choice to the model."""

    max_new_tokens: int
    temperature: float | None
    top_k: int | None
    top_p: float | None
    seed: int | None

    def __post_init__(self) -> None:
        _numbers.integer("max_new_tokens", self.max_new_tokens, 1)
        if self.temperature is not None:
            _numbers.real("temperature", self.temperature, 0)
        if self.top_k is not None:
            _numbers.integer("top_k", self.top_k, 0)
        if self.top_p is not None:
            _numbers.real("top_p", self.top_p, 0, 1)
        if self.seed is not None:
            _numbers.integer("seed", self.seed, 0, 2**63 - 1)

    def sampling(self, defaults: Defaults) -> Sampling:
        temperature = self.temperature
        if temperature is None:
            filtered = self.top_k is not None or self.top_p is not None
            temperature = defaults.temperature if defaults.samples or filtered else 0
        top_k = defaults.top_k if self.top_k is None else int(self.top_k)
        seed = secrets.randbits(63) if self.seed is None else int(self.seed)
        return Sampling(
            temperature=float(temperature),
            top_k=min(top_k, _numbers.LARGEST_COUNT),
            top_p=defaults.top_p if self.top_p is None else float(self.top_p),
            seed=seed,
        )
