"""Two pipeline stages of one core each, against one core with half the clients."""

import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import report
from ..hosts import NamespaceError, hosts
from . import load, servers

_CLIENTS_PER_CORE = 16
_REQUESTS_PER_CLIENT = 4


def _rate(model: Path, stages: int, under: Sequence[str], rounds: int) -> float:
    clients = stages * _CLIENTS_PER_CORE
    with servers.ours(model, "--no-speculate", "--pp", str(stages), under=under) as server:
        load.warm(server)
        crowds = (load.crowd_prompts(clients * _REQUESTS_PER_CLIENT) for _ in range(rounds))
        return statistics.median(
            load.run(server, each, clients).tokens_per_second for each in crowds
        )


def _on_two_hosts(model: Path, cores: list[int], delay: float, rounds: int) -> float:
    pinned = f'exec taskset -c $((OMPI_COMM_WORLD_RANK ? {cores[1]} : {cores[0]})) "$@"'
    with hosts(2, delay) as made, made.entered():
        under = [*made.launcher("openmpi"), "-n", "2", "sh", "-c", pinned, "sh"]
        return _rate(model, 2, under, rounds)


def rows(model: Path, rounds: int) -> Iterator[str]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    alone = _rate(model, 1, ["taskset", "-c", str(cores[0])], rounds)

    def row(place: str, clients: int, rate: float) -> str:
        return report.cells(place, clients, f"{rate:.1f}", f"{rate / alone:.2f} x")

    yield row("One core", _CLIENTS_PER_CORE, alone)
    rate = _rate(model, 2, ["taskset", "-c", f"{cores[0]},{cores[1]}"], rounds)
    yield row("Two stages in one process", 2 * _CLIENTS_PER_CORE, rate)
    try:
        for delay in (0, 0.001):
            rate = _on_two_hosts(model, cores, delay, rounds)
            yield row(f"On two hosts, {1e3 * delay:g} ms apart", 2 * _CLIENTS_PER_CORE, rate)
    except NamespaceError as error:
        yield f"\nThose on two hosts are skipped: {error}"
