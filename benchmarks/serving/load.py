"""Clients that each send their next request when the last has been answered."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .servers import Server, Timing

CLIENTS = 12
SHORTEST, LONGEST = 60, 400
NEW_TOKENS = 48
# Ordinary words of every model here.
_TOKENS = range(300, 40_000)
_ROUNDS = itertools.count()


class Outcome(NamedTuple):
    seconds: float
    timings: list[Timing]

    @property
    def tokens_per_second(self) -> float:
        return len(self.timings) * NEW_TOKENS / self.seconds


def unrelated_prompts(lengths: list[int]) -> list[list[int]]:
    """No earlier call has given them."""
    rng = random.Random(next(_ROUNDS))
    return [rng.choices(_TOKENS, k=length) for length in lengths]


def crowd_prompts(count: int) -> list[list[int]]:
    """Their lengths are spread evenly, in an order that changes."""
    lengths = [SHORTEST + (LONGEST - SHORTEST) * index // (count - 1) for index in range(count)]
    random.Random(next(_ROUNDS)).shuffle(lengths)
    return unrelated_prompts(lengths)


def warm(server: Server) -> Server:
    server.complete(unrelated_prompts([SHORTEST])[0], 2)
    return server


def run(server: Server, prompts: list[list[int]], count: int = CLIENTS) -> Outcome:
    with ThreadPoolExecutor(count) as clients:
        start = time.perf_counter()
        timings = list(clients.map(lambda prompt: server.complete(prompt, NEW_TOKENS), prompts))
        return Outcome(time.perf_counter() - start, timings)
