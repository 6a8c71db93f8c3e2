"""Timing rivals fairly on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable, Mapping

Work = Callable[[], object]

# Long enough for the previous rival's threads to stop spinning.
_SETTLE_SECONDS = 0.04
_TURN_SECONDS = 0.04


def _seconds_per_call(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def _calls_per_turn(work: Work) -> int:
    _seconds_per_call(work, 1)
    calls = 1
    while (seconds := _seconds_per_call(work, calls)) * calls < _TURN_SECONDS / 8:
        calls *= 8
    return max(1, round(_TURN_SECONDS / seconds))


def median_seconds(rivals: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """Each rival's median time per call, over rounds in which all take a turn."""
    calls = {name: _calls_per_turn(work) for name, work in rivals.items()}
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            time.sleep(_SETTLE_SECONDS)
            if calls[name] > 1:  # Wakes the rival's threads, and the vector units.
                _seconds_per_call(work, calls[name] // 4 + 1)
            seconds[name].append(_seconds_per_call(work, calls[name]))
    return {name: statistics.median(times) for name, times in seconds.items()}
