"""All-reduce through `torch.distributed`: ours and gloo, in turns in the same two processes."""

import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import infini.torch  # noqa: F401  (registers the backend)
import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import start_processes

from .report import duration

RANKS = 2
SIZES = (4, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20)
ROUNDS = 7
TURN_SECONDS = 0.04
# Each call in a turn gets an input of its own.
MOST_INPUTS = 5000
MOST_INPUT_BYTES = 64 << 20


def _turn(group: dist.ProcessGroup, inputs: torch.Tensor, pattern: torch.Tensor) -> float:
    """The slower rank's median seconds per call, over the rows of `inputs`.

    A mean would charge gloo for the milliseconds that some calls wait for a core.
    """
    offsets = torch.randint(1000, (len(inputs), 1))
    torch.add(pattern, offsets + dist.get_rank(), out=inputs)
    rows = inputs.unbind()
    dist.barrier(group)
    times = [time.perf_counter()]
    for row in rows:
        dist.all_reduce(row, group=group)
        times.append(time.perf_counter())
    seconds = torch.tensor(statistics.median(end - start for start, end in pairwise(times)))
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    inputs.sub_(RANKS * offsets + sum(range(RANKS))).sub_(pattern, alpha=RANKS)
    if inputs.count_nonzero():
        raise SystemExit(f"{group.name()} gave a wrong sum of {pattern.nbytes} bytes")
    return seconds.item()


def _median_seconds(groups: list[dist.ProcessGroup], size: int) -> list[float]:
    pattern = torch.randint(1000, (size // 4,), dtype=torch.float32)
    inputs = torch.empty(max(1, min(MOST_INPUTS, MOST_INPUT_BYTES // size)), len(pattern))
    calls = [max(1, round(TURN_SECONDS / _turn(group, inputs[:8], pattern))) for group in groups]
    rounds = [
        [_turn(group, inputs[:count], pattern) for group, count in zip(groups, calls, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def _size_text(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB')[power]}"


def _run_rank(rank: int, store: str) -> None:
    torch.set_num_threads(1)  # As under torchrun.
    torch.manual_seed(0)
    dist.init_process_group("infini", store, rank=rank, world_size=RANKS)
    groups: list[Any] = [dist.new_group(backend=name) for name in ("infini", "gloo")]
    lines = ["| All-reduce of float32 | infini | gloo | Speed against gloo |", "|---|---|---|---|"]
    for size in SIZES:
        ours, gloo = _median_seconds(groups, size)
        cells = (_size_text(size), duration(ours), duration(gloo), f"{gloo / ours:.1f} x")
        lines.append(f"| {' | '.join(cells)} |")
    if rank == 0:
        print("\n".join(lines), flush=True)
    dist.destroy_process_group()


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    os.environ["LOCAL_WORLD_SIZE"] = str(RANKS)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store").as_uri()
        start_processes(_run_rank, (store,), RANKS, start_method="fork")  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
