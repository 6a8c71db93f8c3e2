"""What the machine can do at best, as work that is timed beside the rivals."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import infini

from .timing import median_seconds

_LIBRARY = Path(__file__).parents[1] / "build/dev/benchmarks/liblimits.so"


@dataclass(frozen=True)
class Limit:
    name: str
    # Of a billion per second.
    unit: str
    # Returns the amount that it did.
    run: Callable[[], float]


def _probe(name: str, *settings: int) -> Callable[[], float]:
    function = getattr(ctypes.CDLL(str(_LIBRARY)), name)
    function.restype = ctypes.c_double
    return functools.partial(function, infini.get_num_threads(), *settings)


def fma_peak() -> Limit:
    return Limit("FMA peak", "GFLOP/s", _probe("multiply_add"))


@functools.cache
def read_bandwidth() -> Limit:
    """With whichever access pattern is fastest here."""
    patterns = {
        f"{streams} {prefetch}": _probe("read_memory", streams, prefetch)
        for streams in (1, 4, 8, 16)
        for prefetch in (0, 1024)
    }
    seconds = median_seconds(patterns, rounds=3)
    return Limit("read bandwidth", "GB/s", patterns[min(seconds, key=seconds.__getitem__)])


def copy_bandwidth() -> Limit:
    return Limit("copy bandwidth", "GB/s", _probe("copy_memory"))
