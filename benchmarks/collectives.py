"""Collectives beside Open MPI and MPICH, as nccl-tests reports them.

python -m benchmarks.collectives [PATTERN]
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .report import duration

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
_SOME_SIZES = [4, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
_OTHERS = "Reduce ReduceScatter Bcast AllGather Gather Scatter AllToAll SendRecv"

# Ranks, the collective, and the bytes in a block.
_RUNS = [
    (2, "AllReduce", _EVERY_SIZE),
    (2, "AllReduceInPlace", _EVERY_SIZE[7:]),
    (2, "AllReduceOnThreads", _EVERY_SIZE[5:]),
    (4, "AllReduce", [4 << 10]),
    *((2, name, _SOME_SIZES) for name in _OTHERS.split()),
    (2, "Barrier", [0]),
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


def _measure(mpi: str, ranks: int, name: str, sizes: list[int]) -> Iterator[tuple[float, ...]]:
    """Our seconds, MPI's, and our wrong elements, for each size."""
    program = [str(_PROGRAMS / f"collectives-{mpi}"), *(f"{name}:{size}" for size in sizes)]
    output = subprocess.check_output(
        [*_LAUNCHERS[mpi], "-n", str(ranks), *program], env=os.environ | _ENVIRONMENT, text=True
    )
    return (tuple(map(float, line.split()[2:])) for line in output.splitlines())


def main() -> None:
    for mpi, package in (("ompi", "libopenmpi-dev"), ("mpich", "libmpich-dev")):
        if not (shutil.which(_LAUNCHERS[mpi][0]) and (_PROGRAMS / f"collectives-{mpi}").exists()):
            print(f"\nThe benchmark of collectives is skipped: it needs {package}.")
            return
    print(
        "\n### Collectives\n\n| Collective | Ranks | Block | Time | Algorithm GB/s | Bus GB/s "
        f"| Wrong | Against Open MPI | Against MPICH |\n{'|---' * 9}|"
    )
    for ranks, name, sizes in _RUNS:
        if not re.search("".join(sys.argv[1:]), name):
            continue
        runs = [_measure(mpi, ranks, name, sizes) for mpi in _LAUNCHERS]
        for size, *results in zip(sizes, *runs, strict=True):
            # From the run beside Open MPI: MPICH never yields, which slows ranks that share a core.
            seconds = results[0][0]
            cells = [name, ranks, _size(size), duration(seconds)]
            cells += [f"{rate:.2f}" for rate in _bandwidths(name, ranks, size, seconds)]
            cells += [int(sum(wrong for _, _, wrong in results))]
            cells += [f"{theirs / ours:.2f} x" for ours, theirs, _ in results]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
