"""Runs the tiny models of `infini selftest`: a prompt, and then a token at a time."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from infini import rt
from infini.llm import Model, _random_checkpoint, _widths
from infini.llm._requests.loop import Event, Steering, Task

from .selftest_configs import CONFIGS

_PROMPT_TOKENS = 35
# The first is eager, and the others come from a graph where the device has those.
_STEPS = 5
# Large enough that attention is far from uniform.
_DEVIATION = 0.15
# As a share of a token's logits, in the Euclidean norm.
_TOLERANCES = {"float32": 1e-3, "float16": 0.1, "bfloat16": 0.1}


class ModelResult(TypedDict):
    model: str
    dtype: str
    quantize: str | None
    error: float
    failure: str | None


class _Dictation(Task):
    """Its new tokens are given, so that every device scores the same text."""

    def __init__(self, model: Model, text: list[int]) -> None:
        self._rest = [*text[_PROMPT_TOKENS:], 0]
        self.logits = np.full((len(text), model.vocab_size), np.nan, np.float32)
        request = model._loop.engine.request(
            text[:_PROMPT_TOKENS],
            len(self._rest),
            scored=_PROMPT_TOKENS - 1,
            logits=self.logits,
            steering=Steering(forced=self._rest[0]),
            steered=True,
        )
        super().__init__(request)

    def take(self, event: Event) -> Steering | None:
        super().take(event)
        return None if event.ending else Steering(forced=self._rest[len(self.tokens)])


def _logits(name: str, device: str, dtype: str, quantize: str | None) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        _random_checkpoint.write(CONFIGS[name], Path(folder), _DEVIATION)
        model = Model.load(
            folder, device, dtype=dtype, quantize=quantize, cache_tokens=512, speculate=False
        )
    text = np.random.default_rng(0).integers(model.vocab_size, size=_PROMPT_TOKENS + _STEPS)
    task = _Dictation(model, text.tolist())
    model._loop.submit(task)
    model._loop.wait(lambda: task.ended, [task])
    task.raise_failure()
    return task.logits


def _formats(name: str) -> tuple[str | None, ...]:
    return (None, "int8", "int4") if name == next(iter(CONFIGS)) else (None,)


def _key(name: str, quantize: str | None) -> str:
    return f"model {name} {quantize}"


def reference(platform: str) -> dict[str, NDArray[np.float32]]:
    """For a process of its own, whose CPU then quantises to the same weights as `platform`."""
    if platform in _widths.EVEN_ONLY:
        _widths.EVEN_ONLY.add("cpu")
    return {
        _key(name, quantize): _logits(name, "cpu", "float32", quantize)
        for name in CONFIGS
        for quantize in _formats(name)
    }


def _judge(result: ModelResult, actual: NDArray[np.float32], expected: NDArray[Any]) -> None:
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    if not np.isfinite(errors).all():
        result["failure"] = "the logits are not finite"
        return
    # Rounding to 16 bits sends a few tokens to other experts.
    typical = np.max if result["dtype"] == "float32" else np.median
    tolerance = _TOLERANCES[result["dtype"]]
    for phase, own in zip(("prompt", "decoding"), np.split(errors, [_PROMPT_TOKENS]), strict=True):
        result["error"] = max(result["error"], error := float(typical(own)))
        if error > tolerance:
            result["failure"] = f"the {phase} is off by {error:.1e}, where {tolerance:g} is allowed"


def compare(device: rt.Device, expected: Mapping[str, NDArray[Any]]) -> Iterator[ModelResult]:
    """Each model in float32 and in 16 bits, and the first also quantised."""
    narrow = "bfloat16" if "bfloat16" in rt.capabilities(device).dtypes else "float16"
    for name in CONFIGS:
        for dtype, quantize in [("float32", None), *((narrow, each) for each in _formats(name))]:
            result = ModelResult(model=name, dtype=dtype, quantize=quantize, error=0, failure=None)
            try:
                actual = _logits(name, str(device), dtype, quantize)
                _judge(result, actual, expected[_key(name, quantize)])
            except (RuntimeError, ValueError, MemoryError) as error:
                result["failure"] = str(error) or type(error).__name__
            yield result
