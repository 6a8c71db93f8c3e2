"""Timing work that is too long to repeat often: the rivals take turns within it."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from infini import _core
from infini.llm import Model
from infini.llm._decoding import GREEDY

from ..timing import await_idle_threads
from .gguf_file import EXCERPT_VOCABULARY

_STEPS_PER_TURN = 16
Name = TypeVar("Name")


class Engine(Protocol):
    def truncate(self, length: int) -> None: ...
    def feed(self, tokens: Sequence[int]) -> None: ...


class Ours:
    """Each step also picks every sequence's next token, as `Model.generate` does."""

    def __init__(self, model: Model, sequences: int = 1) -> None:
        self._decoder = model._decoder
        self._sequences = [_core.DecoderSequence(self._decoder) for _ in range(sequences)]

    def truncate(self, length: int) -> None:
        for sequence in self._sequences:
            sequence.truncate(length)

    def feed(self, tokens: Sequence[int]) -> None:
        batch = [(sequence, list(tokens)) for sequence in self._sequences]
        self._decoder.batch_sample(batch, [GREEDY] * len(batch))


@dataclass(frozen=True)
class Workload:
    """`steps` timed calls of `step_tokens` each, after `context` tokens that are not timed."""

    steps: int
    step_tokens: int = 1
    context: int = 0

    @property
    def timed_tokens(self) -> int:
        return self.steps * self.step_tokens

    @property
    def length(self) -> int:
        return self.context + self.timed_tokens


@dataclass(frozen=True)
class Effort:
    rounds: int
    # No round starts after so many.
    seconds: float


def _tokens(start: int, count: int) -> list[int]:
    return [37 * position % EXCERPT_VOCABULARY for position in range(start, start + count)]


def tokens_per_second(
    engines: Mapping[Name, Engine], work: Workload, effort: Effort
) -> tuple[dict[Name, float], int]:
    """Each engine's rate, from each turn's median time, and the number of rounds."""
    steps = [
        _tokens(start, work.step_tokens)
        for start in range(work.context, work.length, work.step_tokens)
    ]
    turns = [steps[i : i + _STEPS_PER_TURN] for i in range(0, len(steps), _STEPS_PER_TURN)]
    for engine in engines.values():
        engine.truncate(0)
        engine.feed(_tokens(0, work.context or 2))  # Also brings the weights in.

    seconds: dict[Name, list[list[float]]] = {name: [[] for _ in turns] for name in engines}
    deadline = time.monotonic() + effort.seconds
    rounds = 0
    while rounds == 0 or (rounds < effort.rounds and time.monotonic() < deadline):
        rounds += 1
        for engine in engines.values():
            engine.truncate(work.context)
        for index, turn in enumerate(turns):
            for name, engine in engines.items():
                await_idle_threads()
                start = time.perf_counter()
                for tokens in turn:
                    engine.feed(tokens)
                seconds[name][index].append(time.perf_counter() - start)
    return {
        name: work.timed_tokens / sum(map(statistics.median, times))
        for name, times in seconds.items()
    }, rounds
