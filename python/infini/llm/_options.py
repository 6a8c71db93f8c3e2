"""What a caller asks of an answer. None leaves a choice to the model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from . import _numbers

# Far beyond any use, and far from overflowing an f32 logit.
_LARGEST_ADJUSTMENT = 1e30


class OptionArguments(TypedDict, total=False):
    max_new_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    seed: int | None
    stop: str | Iterable[str] | None
    stop_token_ids: Iterable[int] | None


def _repetition_penalty(name: str, value: object) -> float:
    if (penalty := _numbers.real(name, value, -math.inf)) <= 0:
        raise ValueError(f"{name} must be above 0, but is {value}")
    return penalty


def _penalty(name: str, value: object) -> float:
    return _numbers.real(name, value, -_LARGEST_ADJUSTMENT, _LARGEST_ADJUSTMENT)


def bias_value(name: str, value: object) -> float:
    return -math.inf if isinstance(value, float) and value == -math.inf else _penalty(name, value)


def _logit_bias(name: str, value: object) -> dict[int, float]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must map token ids to numbers, but is {value!r:.40}")
    checked = {}
    for key, bias in value.items():
        # JSON has only texts for keys.
        token = int(key) if isinstance(key, str) and key.isdecimal() else key
        token = _numbers.integer(f"a token id in {name}", token, 0)
        checked[token] = bias_value(f"{name}[{token}]", bias)
    return checked


def _stop(name: str, value: object) -> tuple[str, ...]:
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    strings: tuple[Any, ...] = tuple(value) if several else (value,)  # type: ignore[arg-type]
    for string in strings:
        if not isinstance(string, str):
            raise TypeError(f"{name} must be a text or a list of texts, but holds {string!r:.40}")
        if not string:
            raise ValueError(f"{name} must hold no empty text, which would end every answer")
    return strings


# For a value from the caller or from the model's files alike.
CHECKS: dict[str, Any] = {
    "max_new_tokens": lambda name, value: _numbers.integer(name, value, 1),
    "temperature": lambda name, value: _numbers.real(name, value, 0),
    "top_k": lambda name, value: _numbers.integer(name, value, -1),
    "top_p": lambda name, value: _numbers.real(name, value, 0, 1),
    "min_p": lambda name, value: _numbers.real(name, value, 0, 1),
    "repetition_penalty": _repetition_penalty,
    "presence_penalty": _penalty,
    "frequency_penalty": _penalty,
    "logit_bias": _logit_bias,
    "seed": lambda name, value: _numbers.integer(name, value, 0, 2**63 - 1),
    "stop": _stop,
}


@dataclass
class Options:
    """Checks its values, as far as that needs no model."""

    max_new_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: Mapping[Any, float] | None = None
    seed: int | None = None
    stop: str | Iterable[str] | None = None
    stop_token_ids: Iterable[int] | None = None

    def __post_init__(self) -> None:
        for name, check in CHECKS.items():
            if (value := getattr(self, name)) is not None:
                setattr(self, name, check(name, value))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """From the values that are named like its fields."""
        return cls(**{name: arguments.get(name) for name in OptionArguments.__annotations__})
