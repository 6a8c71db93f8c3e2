"""Qwen4's embeddings of n-grams. Their hashes follow from the config."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from .._numbers import LARGEST_COUNT
from .._specs.layers import Ngrams
from .._specs.parts import Norm, Weight
from ._parts import Parts, linear

_GOLDEN = 0x9E3779B97F4A7C15
_SEED_STEP = 10007
_MOST_HEADS = 256


def describe(parts: Parts, at: str, number: int, streams: int) -> Ngrams:
    """`number` counts the layers that have them."""
    config, wide = parts.config, streams * parts.width
    longest = parts.bounded("ngram_size", 16, lowest=2)
    heads = (longest - 1) * parts.bounded("heads_per_ngram", _MOST_HEADS // (longest - 1))
    if (size := config.count("ple_embed_dim", parts.width)) % heads:
        raise ValueError(
            f"{config.origin}: ple_embed_dim must be a multiple of {heads}, but is {size}"
        )
    primes = _primes_from(parts.bounded("ngram_vocab_size_base", LARGEST_COUNT // 2 // heads))
    head_rows = tuple(itertools.islice(primes, number * heads, (number + 1) * heads))
    unit = config.count("make_ngram_vocab_size_divisible_by")
    shape = -(-sum(head_rows) // unit) * unit, size // heads
    # Odd, and small enough that no product with a token overflows.
    halves = (2**63 - 1) // config.count("vocab_size") // 2
    seed = config.count("seed", lowest=0) + _SEED_STEP * number
    multipliers = tuple(2 * (_mixed(seed + _GOLDEN * (i + 2)) % halves) + 1 for i in range(longest))
    # GGUF has these instead of the seed.
    stated = tuple(config.integers("ple_layer_multipliers") or multipliers)
    if len(stated) != longest or not all(0 < each < 2 * halves for each in stated):
        raise ValueError(
            f"{config.origin}: ple_layer_multipliers must be {longest} numbers from 1 to "
            f"{2 * halves - 1}, but are {stated!r:.80}"
        )
    config.choice("ple_head_vocab_sizes", list(head_rows))
    if not (ends := config.integers("text_eos_token_id") or config.integers("eos_token_id")):
        raise ValueError(f"{config.origin}: eos_token_id is missing")

    def norm(name: str) -> Norm:
        return replace(parts.norm(f"{at}.norm_{name}", wide), groups=streams)

    return Ngrams(
        Weight(f"{at}.ple_embedding.ngram_embedding.weight", shape),
        stated,
        head_rows,
        ends[0],
        linear(f"{at}.key_proj", wide, size),
        linear(f"{at}.value_proj", parts.width, size),
        norm("key"),
        norm("query"),
        norm("conv"),
        Weight(f"{at}.conv1d.weight", (wide, parts.bounded("ple_conv_kernel_size", 64, lowest=2))),
    )


def _primes_from(start: int) -> Iterator[int]:
    numbers = itertools.count(max(start, 2))
    return (n for n in numbers if all(n % divisor for divisor in range(2, math.isqrt(n) + 1)))


def _mixed(state: int) -> int:
    """SplitMix64's output for that state."""
    value = state % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = (value ^ value >> shift) * factor % 2**64
    return value ^ value >> 31
