"""Comparing what `infini.ccl` does not see: the sizes in lists, and the dtypes that it lacks."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from .. import ccl
from ._tensors import describe

Transfers = Sequence[tuple[int, Tensor]]

# The group makes no other AllToAll, so a rank that is in any other call disagrees with this one.
_COMPARISON = r"AllToAll of \d+ int64"
_TEXT_BYTES = 512


def reworded(error: Exception) -> Exception:
    """In the terms of `torch.distributed`."""
    if isinstance(error, ValueError) and "communicator must be live" in str(error):
        return RuntimeError("the group was aborted, interrupted or destroyed")
    if type(error) is RuntimeError:
        text = str(error).replace("(INFINI_CCL_TIMEOUT)", "(the group's timeout)")
        unseen = "a collective of lists, or of bool, complex or float8 tensors"
        error.args = (re.sub(_COMPARISON, unseen, text),)
    return error


def _listing(tensors: Iterable[Tensor]) -> str:
    return " and ".join(describe(tensor.numel(), tensor.dtype) for tensor in tensors) or "nothing"


def _by_peer(transfers: Transfers, ranks: int) -> list[str]:
    tensors: list[list[Tensor]] = [[] for _ in range(ranks)]
    for peer, tensor in transfers:
        tensors[peer].append(tensor)
    return list(map(_listing, tensors))


def _everyones(comm: ccl.Communicator, text: str) -> list[str]:
    texts = np.zeros(comm.size, f"S{_TEXT_BYTES}")
    comm.all_gather(np.array([text], texts.dtype).view(np.uint8), texts.view(np.uint8))
    return [text.decode() for text in texts]


def agree(
    comm: ccl.Communicator, call: str, sends: Transfers = (), receives: Transfers = ()
) -> None:
    """Raises on every rank unless all are in `call`, and each expects what it is sent."""
    ranks = comm.size
    sent, expected = _by_peer(sends, ranks), _by_peer(receives, ranks)
    digests = [zlib.crc32(text.encode()) for text in (call, *sent, *expected)]
    table = np.array([digests] * ranks, np.int64)
    try:
        comm.all_to_all(table)
    except RuntimeError as error:
        mine = rf"(rank {comm.rank} (?:called|waited [^;]*? in)) {_COMPARISON}"
        raise RuntimeError(re.sub(mine, rf"\1 {call}", str(error))) from None
    rows = table.tolist()
    for rank, row in enumerate(rows):
        if row[0] != rows[0][0]:
            calls = _everyones(comm, call)
            raise RuntimeError(
                f"ranks disagree: rank 0 called {calls[0]}, but rank {rank} called {calls[rank]}"
            )
    for source, row in enumerate(rows):
        for target in range(ranks):
            if row[1 + target] != rows[target][1 + ranks + source]:
                given = _everyones(comm, sent[target])[source]
                wanted = _everyones(comm, expected[source])[target]
                raise RuntimeError(
                    f"ranks disagree in {call}: rank {source} gives {given} to rank {target}, "
                    f"which expects {wanted}"
                )
