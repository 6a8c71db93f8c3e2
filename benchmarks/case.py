"""One comparison, and its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .limits import Limit
from .timing import Timer, Work, median_seconds


@dataclass(frozen=True)
class Case:
    ours: Work
    peers: Mapping[str, Work] = field(default_factory=dict)
    # The limit that binds this work, and how much of its kind one call does.
    limit: Limit | None = None
    amount: float = 0


# By title. A case is made only when it is run, since some hold gigabytes.
Suite = dict[str, Callable[[], Case]]


@dataclass(frozen=True)
class Result:
    title: str
    seconds: float
    # The fastest peer, and how many times as fast as it ours is.
    peer: str | None
    speedup: float
    limit: Limit | None
    rate: float
    limit_rate: float
    # The speedup when each call follows an operation of PyTorch's, whose time counts for both.
    alternated_speedup: float | None


def _after(neighbour: Work, work: Work) -> Work:
    return lambda: (neighbour(), work())


def measure(
    title: str,
    case: Case,
    rounds: int,
    neighbour: Work | None = None,
    timer: Timer = median_seconds,
) -> Result:
    rivals = {"ours": case.ours, **case.peers}
    if case.limit:
        rivals["limit"] = case.limit.run
    seconds = timer(rivals, rounds)
    ours = seconds["ours"]
    peer = min(case.peers, key=seconds.__getitem__, default=None)
    speedup = seconds[peer] / ours if peer else 0
    limit_rate = case.limit.run() / seconds["limit"] if case.limit else 0
    alternated = None
    if neighbour and peer:
        pairs = {name: _after(neighbour, rivals[name]) for name in ("ours", peer)}
        seconds = timer(pairs, rounds)
        alternated = seconds[peer] / seconds["ours"]
    rate = case.amount / ours
    return Result(title, ours, peer, speedup, case.limit, rate, limit_rate, alternated)
