"""Rotary frequencies, in f32 as Transformers computes them."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .. import _numbers
from .._files.settings import Settings
from .._specs.parts import Rotary

_Values = NDArray[np.floating]
_SHARE = "partial_rotary_factor"
_ORIGINAL = "original_max_position_embeddings"


def section_of(config: Settings) -> Settings:
    # Transformers 5 nests everything under the second key; older versions only the scaling.
    return config.section("rope_scaling" if config.get("rope_scaling") else "rope_parameters")


def kind_of(rotary: Settings) -> str:
    key = "rope_type" if "rope_type" in rotary.values else "type"
    return str(
        rotary.choice(key, "default", "linear", "llama3", "yarn", "longrope", "proportional")
    )


def describe(
    config: Settings,
    rotary: Settings,
    head_size: int,
    context: int,
    *,
    partial: bool,
    base_factor: float = 1,
) -> Rotary:
    """`rotary` is the config's section for it. Unless `partial`, the whole head must be rotated."""
    for key, value in rotary.values.items():
        if isinstance(value, dict):
            raise NotImplementedError(
                f"{rotary.origin}: settings by layer ({key}) are not supported"
            )
    kind = kind_of(rotary)
    if not partial and kind != "proportional":
        for settings in (config, rotary):
            settings.choice(_SHARE, 1.0)
    width = int(head_size * rotary.real(_SHARE, config.real(_SHARE, 1.0, highest=1), highest=1))
    if width < 2:
        raise ValueError(
            f"{config.origin}: {_SHARE} leaves none of a head of {head_size} to rotate"
        )
    spread = head_size if kind == "proportional" else width
    base = base_factor * rotary.positive("rope_theta", config.positive("rope_theta", 10000.0))
    exponents = np.arange(0, spread, 2, dtype=np.float32) / spread
    waves = np.power(base, exponents, dtype=np.float64).astype(np.float32)
    if "divisor_factor" in rotary.values:  # GGUF keeps some scalings only in this form.
        waves *= _factors(rotary, "divisor", len(waves))
    values: _Values = 1 / waves
    original = config.count(_ORIGINAL, rotary.count(_ORIGINAL, context))
    result = Rotary((), original_context=original)
    if kind == "linear":
        values = values / rotary.positive("factor")
    elif kind == "proportional":
        values[width // 2 :] = 0
        values = values / rotary.positive("factor", 1.0)
    elif kind == "llama3":
        values = _llama3(values, rotary, original)
    elif kind == "yarn":
        factor = rotary.positive("factor", context / original)
        kept = 1 - _yarn_ramp(rotary, width, base, original)
        values = 1 / (factor * waves) * (1 - kept) + values * kept
        result = replace(result, magnitude=_yarn_magnitude(rotary, factor))
    elif kind == "longrope":
        values, long = (
            1 / (_factors(rotary, key, len(waves)) * waves) for key in ("short", "long")
        )
        factor = max(rotary.positive("factor", context / original), 1)
        usual = math.sqrt(1 + math.log(factor) / math.log(max(original, 2)))
        magnitude = rotary.positive("attention_factor", usual)
        result = replace(result, magnitude=magnitude, long_frequencies=tuple(long.tolist()))
    return replace(result, frequencies=tuple(values.tolist()))


def yarn_gain(factor: float, weight: float = 1) -> float:
    return 1 + 0.1 * weight * math.log(max(factor, 1))


def _llama3(values: _Values, rotary: Settings, original_context: int) -> _Values:
    """Slows the waves that are long beside the original context, and blends those in between."""
    low, high = rotary.positive("low_freq_factor"), rotary.positive("high_freq_factor")
    if high < low:
        raise ValueError(f"{rotary.origin}: high_freq_factor must not be below low_freq_factor")
    turns = original_context / (2 * math.pi / values)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else turns > low
    return np.asarray((1 - kept) * values / rotary.positive("factor") + kept * values)


def _yarn_ramp(rotary: Settings, width: int, base: float, original_context: int) -> _Values:
    """From 0 for the pairs that turn often in the original context, to 1 for the slow ones."""
    if base <= 1:
        raise ValueError(f"{rotary.origin}: rope_theta must be above 1 for yarn, but is {base}")

    def pair_with(turns: float) -> float:
        return width * math.log(original_context / (2 * math.pi * turns)) / (2 * math.log(base))

    low, high = (
        pair_with(rotary.real("beta_fast", 0) or 32),
        pair_with(rotary.real("beta_slow", 0) or 1),
    )
    if rotary.choice("truncate", True, False):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, width - 1)
    return np.clip((np.arange(width // 2, dtype=np.float32) - low) / (high - low or 0.001), 0, 1)


def _yarn_magnitude(rotary: Settings, factor: float) -> float:
    own, of_all = rotary.real("mscale", 0), rotary.real("mscale_all_dim", 0)
    usual = (
        yarn_gain(factor, own) / yarn_gain(factor, of_all) if own and of_all else yarn_gain(factor)
    )
    return rotary.positive("attention_factor", usual)


def _factors(rotary: Settings, length: str, count: int) -> _Values:
    def check(name: str, values: object) -> list[float]:
        if not isinstance(values, list) or len(values) != count:
            raise ValueError(f"{name} must be a list of {count} numbers, but is {values!r:.40}")
        return [_numbers.real(f"each of {name}", value, 1e-30) for value in values]

    return np.array(rotary.checked(f"{length}_factor", check), np.float32)
