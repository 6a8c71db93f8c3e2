"""Tagged messages, over sends and receives that have only their order."""

import contextlib
import re
import threading
from collections import deque
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from .. import ccl
from ._agreement import reworded
from ._lanes import Job, Lane, Work
from ._tensors import Outputs, describe, readable

_Item = TypeVar("_Item")

_DTYPES = sorted({value for value in vars(torch).values() if type(value) is torch.dtype}, key=str)
_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}


def _failure(error: Exception, call: str, tensor: Tensor, peer: str, tag: int) -> Exception:
    """Names the user's call, in place of the header or bytes that carried it."""
    if type(error) is not RuntimeError:
        return error
    text = re.sub(
        r"rank (\d+) called Send .* rank (\d+) called Recv .*",
        r"rank \2 expects another size or dtype than rank \1 sends",
        str(reworded(error)),
    )
    text = re.sub(r"(Send|Recv) of \d+ \w+", lambda match: f"a {match[1].lower()}", text)
    what = describe(tensor.numel(), tensor.dtype)
    return RuntimeError(f"{call} of {what} {peer} with tag {tag}: {text}")


class _ByTag(Generic[_Item]):
    """A queue for each tag."""

    def __init__(self) -> None:
        self._queues: dict[int, deque[_Item]] = {}

    def put(self, tag: int, item: _Item) -> None:
        self._queues.setdefault(tag, deque()).append(item)

    def take(self, tag: int) -> _Item | None:
        if tag not in self._queues:
            return None
        item = self._queues[tag].popleft()
        if not self._queues[tag]:
            del self._queues[tag]
        return item

    def take_any(self) -> _Item | None:
        return self.take(next(iter(self._queues)))


class _ReceiveWork(Work):
    __slots__ = ("_source",)

    def __init__(self, tensor: Tensor, source: int, on_interrupt: Job) -> None:
        super().__init__([tensor], on_interrupt)
        self._source = source

    def _source_rank(self) -> int:
        """The sender's rank within the group."""
        return self._source

    source_rank = _source_rank


class _Receive(NamedTuple):
    tensor: Tensor
    tag: int
    work: Work


class Peer:
    """The messages to and from one rank. Each follows a header.

    One that arrives goes to the oldest receive with its tag, or is set aside for a later one.
    """

    def __init__(self, communicator: ccl.Communicator, rank: int, on_interrupt: Job) -> None:
        communicator._concurrent = True
        self._comm = communicator
        self._rank = rank
        self._on_interrupt = on_interrupt
        self.lanes = self._sends, self._receives = Lane(on_interrupt), Lane(on_interrupt)
        self._matching = threading.Lock()
        self._posted: _ByTag[_Receive] = _ByTag()
        self._early: _ByTag[Tensor] = _ByTag()

    def send(self, tensor: Tensor, tag: int) -> Work:
        def job() -> None:
            header = np.array([tag, _CODES[tensor.dtype], tensor.numel()], np.int64)
            try:
                with ccl.group():
                    self._comm.send(header, self._rank)
                    self._comm.send(readable(tensor), self._rank)
            except RuntimeError as error:
                raise _failure(error, "send", tensor, f"to rank {self._rank}", tag) from None

        return self._sends.start(job, [tensor])

    def recv(self, tensor: Tensor, tag: int) -> Work:
        receive = _Receive(tensor, tag, _ReceiveWork(tensor, self._rank, self._on_interrupt))
        with self._matching:
            early = self._early.take(tag)
            if early is None:
                self._posted.put(tag, receive)
        if early is not None:
            try:
                self._copy(early, tensor)
                self._end(receive, None)
            except RuntimeError as error:
                self._end(receive, error)
            return receive.work
        # Each posted receive adds a job, and each job ends one, though not always its own.
        served: list[_Receive] = []
        step = self._receives.start(lambda: self._serve_one(served), [])
        step.listen(lambda: self._end(served[0], step.exception()))
        return receive.work

    def _end(self, receive: _Receive, error: Exception | None) -> None:
        source = f"from rank {self._rank}"
        receive.work.end(error and _failure(error, "recv", receive.tensor, source, receive.tag))
        receive.work.tell_listeners()

    def _serve_one(self, served: list[_Receive]) -> None:
        try:
            while not served:
                self._read_message(served)
        finally:
            with self._matching:
                if not served and (failed := self._posted.take_any()):
                    served.append(failed)

    def _read_message(self, served: list[_Receive]) -> None:
        header = np.empty(3, np.int64)
        self._comm.recv(header, self._rank)
        tag, code, count = header.tolist()
        with self._matching:
            receive = self._posted.take(tag)
        if receive:
            served.append(receive)
            self._read_into(receive.tensor, count, _DTYPES[code])
            return
        early = torch.empty(count, dtype=_DTYPES[code], device="cpu")
        self._read_into(early, count, early.dtype)
        with self._matching:
            receive = self._posted.take(tag)
            if not receive:
                self._early.put(tag, early)
                return
        served.append(receive)
        self._copy(early, receive.tensor)

    def _read_into(self, tensor: Tensor, count: int, dtype: torch.dtype) -> None:
        if (tensor.numel(), tensor.dtype) != (count, dtype):
            # A receive of the wrong size fails the group, and tells the sender why.
            with contextlib.suppress(RuntimeError):
                self._comm.recv(np.empty(0 if count else 1, np.uint8), self._rank)
            raise self._disagreement(count, dtype)
        with Outputs() as outputs:
            self._comm.recv(outputs.writable(tensor), self._rank)

    def _copy(self, early: Tensor, tensor: Tensor) -> None:
        if (tensor.numel(), tensor.dtype) != (early.numel(), early.dtype):
            self._comm.abort()
            raise self._disagreement(early.numel(), early.dtype)
        with torch.inference_mode():
            tensor.copy_(early.view(tensor.shape))

    def _disagreement(self, count: int, dtype: torch.dtype) -> RuntimeError:
        return RuntimeError(f"ranks disagree: rank {self._rank} sent {describe(count, dtype)}")
