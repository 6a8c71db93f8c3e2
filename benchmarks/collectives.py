"""Collectives beside Open MPI and MPICH, as nccl-tests reports them.

python -m benchmarks.collectives [PATTERN]

The pattern is a regex for titles like "AllGather 2 shared" and "AllReduce 4 TCP".
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from . import report
from .hosts import NamespaceError, hosts

_PROGRAMS = Path(__file__).parents[1] / "build/dev/benchmarks"
_LAUNCHERS = {
    "ompi": [
        "mpirun.openmpi",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--mca",
        "btl",
        "self,vader",
    ],
    "mpich": ["mpirun.mpich"],
}
_ENVIRONMENT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

_EVERY_SIZE = [4**power for power in range(1, 14)]
_OTHERS = "Reduce Bcast Gather Scatter AllToAll SendRecv"
_FOR_ALL = "AllReduce AllGather ReduceScatter"

# Ranks, the collective, and the bytes in a block.
_Run = tuple[int, str, list[int]]
_IN_SHARED_MEMORY: list[_Run] = [
    *((2, name, _EVERY_SIZE) for name in _FOR_ALL.split()),
    (2, "AllReduceInPlace", _EVERY_SIZE[7:]),
    (2, "AllReduceOnThreads", _EVERY_SIZE[5:]),
    (4, "AllReduce", [4 << 10]),
    *((2, name, [4, 256, *_EVERY_SIZE[5:]]) for name in _OTHERS.split()),
    (2, "Barrier", [0]),
]
_OVER_TCP: list[_Run] = [
    (ranks, name, _EVERY_SIZE[5:-1]) for ranks in (2, 4) for name in f"{_FOR_ALL} {_OTHERS}".split()
]


def _size(count: int) -> str:
    power = max(count.bit_length() - 1, 0) // 10
    return f"{count >> 10 * power} {('B', 'KiB', 'MiB')[power]}"


def _bandwidths(name: str, ranks: int, block: int, seconds: float) -> tuple[float, float]:
    """Algorithm and bus bandwidth in GB/s."""
    per_rank = name.endswith(("Scatter", "Gather", "ToAll"))
    moved = block * (ranks if per_rank else 2 if name == "SendRecv" else 1)
    others = (ranks - 1) / ranks
    factor = 2 * others if name.startswith("AllReduce") else others if per_rank else 1
    return moved / seconds / 1e9, factor * moved / seconds / 1e9


def _measure(launcher: list[str], mpi: str, run: _Run) -> Iterator[tuple[float, ...]]:
    """Our seconds, MPI's, and our wrong elements, for each size."""
    ranks, name, sizes = run
    program = [str(_PROGRAMS / f"collectives-{mpi}"), *(f"{name}:{size}" for size in sizes)]
    output = subprocess.check_output(
        [*launcher, "-n", str(ranks), *program], env=os.environ | _ENVIRONMENT, text=True
    )
    return (tuple(map(float, line.split()[2:])) for line in output.splitlines())


def _compare(launchers: dict[str, list[str]], run: _Run) -> None:
    ranks, name, sizes = run
    runs = [_measure(launcher, mpi, run) for mpi, launcher in launchers.items()]
    for size, *results in zip(sizes, *runs, strict=True):
        # From the run beside Open MPI: MPICH never yields, which slows ranks that share a core.
        seconds = results[0][0]
        cells = [name, ranks, _size(size), report.duration(seconds)]
        cells += [f"{rate:.2f}" for rate in _bandwidths(name, ranks, size, seconds)]
        cells += [int(sum(wrong for _, _, wrong in results))]
        cells += [f"{theirs / ours:.2f} x" for ours, theirs, _ in results]
        print(report.cells(*cells), flush=True)


def _chosen(runs: list[_Run], way: str, title: str) -> list[_Run]:
    chosen = [run for run in runs if re.search("".join(sys.argv[1:]), f"{run[1]} {run[0]} {way}")]
    if chosen:
        columns = ["Collective", "Ranks", "Block", "Time", "Algorithm GB/s", "Bus GB/s", "Wrong"]
        print(report.table(title, *columns, "Against Open MPI", "Against MPICH"))
    return chosen


def main() -> None:
    for mpi, package in (("ompi", "libopenmpi-dev"), ("mpich", "libmpich-dev")):
        if not (shutil.which(_LAUNCHERS[mpi][0]) and (_PROGRAMS / f"collectives-{mpi}").exists()):
            print(f"\nThe benchmark of collectives is skipped: it needs {package}.")
            return
    for run in _chosen(_IN_SHARED_MEMORY, "shared", "Collectives in shared memory"):
        _compare(_LAUNCHERS, run)
    runs = _chosen(_OVER_TCP, "TCP", "Collectives over TCP, between network namespaces")
    try:
        for ranks, group in itertools.groupby(runs, lambda run: run[0]):
            with hosts(ranks) as made:
                for run in group:
                    _compare(
                        {"ompi": made.launcher("openmpi"), "mpich": made.launcher("mpich")}, run
                    )
    except NamespaceError as error:
        print(f"\nThese are skipped: {error}")


if __name__ == "__main__":
    main()
