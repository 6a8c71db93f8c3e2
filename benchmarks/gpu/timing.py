"""Timing by the GPU's own events."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from ..timing import Work

# More than it takes to go once through a case's cold copies.
_CALLS = 32


@dataclass(frozen=True)
class WholeRun:
    """Work that is timed once a turn. If it waits for the device, it cannot be captured."""

    work: Work
    waits: bool

    def __call__(self) -> object:
        return self.work()


def _turn(work: Work) -> tuple[Callable[[], object], int]:
    """What to time, and how many calls that is. A graph leaves out the host's time."""
    # This also compiles, loads kernels and makes scratch memory, none of which a capture allows.
    for _ in range(2):
        work()
    if isinstance(work, WholeRun) and work.waits:
        return work, 1
    calls = 1 if isinstance(work, WholeRun) else _CALLS
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(calls):
            work()
    graph.replay()
    return graph.replay, calls


def _seconds(turn: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    start.record()
    turn()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def median_event_seconds(rivals: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """Each rival's median time per call, over rounds in which all take a turn."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    torch.cuda.synchronize()
    # The default stream cannot be captured.
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
        turns = {name: _turn(work) for name, work in rivals.items()}
        torch.cuda.synchronize()
        for _ in range(rounds):
            for name, (turn, calls) in turns.items():
                seconds[name].append(_seconds(turn) / calls)
    return {name: statistics.median(times) for name, times in seconds.items()}
