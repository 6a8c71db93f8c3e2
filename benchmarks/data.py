"""Inputs for the rivals."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

T = TypeVar("T")

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

# Several times any last-level cache.
_COLD_BYTES = 800 << 20


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Normally distributed, and repeating after a million elements, which is quicker to make."""
    count = math.prod(shape)
    period = torch.randn(min(count, 1_000_003)).to(dtype)
    return period.repeat(-(-count // len(period)))[:count].view(shape)


def cold(make: Callable[[], T], size_in_bytes: int, shrink: int = 1) -> Iterator[T]:
    """Endless copies, so many that each has left the cache before its turn comes again."""
    return itertools.cycle([make() for _ in range(-(-_COLD_BYTES // (size_in_bytes * shrink)))])
