"""Forming communicators through PyTorch's store."""

import os
import socket
from datetime import timedelta

from torch._C._distributed_c10d import PrefixStore, Store

from .. import ccl
from ._agreement import reworded
from ._tensors import refusal


def _fresh_keys(store: Store, size: int) -> Store:
    """A store outlives its groups and their processes, and group names come round again."""
    prefix = f"infini/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{size}"
    generation = (store.add(f"{prefix}/arrivals", 1) - 1) // size
    return PrefixStore(f"{prefix}/{generation}", store)


def _obstacle(probe: bytes, rank: int) -> str:
    """Why this rank cannot join a group that rank 0 named; empty if it can."""
    try:
        ccl.Communicator.init_rank(1, probe, 0).destroy()
    except NotImplementedError:
        return (
            f"rank {rank}, on {socket.gethostname()}, is on another host than rank 0, or in "
            "another network namespace, and shared memory cannot reach there"
        )
    except RuntimeError as error:
        return f"rank {rank}: {error}"
    return ""


def connect(
    store: Store, rank: int, size: int, timeout: timedelta, count: int
) -> list[ccl.Communicator]:
    """Makes `count` communicators. If one rank cannot join, all are told why."""
    store = _fresh_keys(store, size)
    probes = [f"probe/{peer}" for peer in range(size)]
    verdicts = [f"verdict/{peer}" for peer in range(size)]
    ids = [f"id/{number}" for number in range(count)]
    if rank == 0:
        for key in probes + ids:
            store.set(key, ccl.get_unique_id())  # type: ignore[arg-type]
    store.wait([probes[rank], *ids], timeout)
    store.set(verdicts[rank], _obstacle(store.get(probes[rank]), rank))
    store.wait(verdicts, timeout)
    if obstacle := next(filter(None, map(store.get, verdicts)), None):
        raise refusal(f"this group: {obstacle.decode()}")
    seconds = timeout.total_seconds()
    try:
        return [
            ccl.Communicator.init_rank(size, store.get(key), rank, timeout=seconds) for key in ids
        ]
    except RuntimeError as error:
        raise reworded(error) from None
