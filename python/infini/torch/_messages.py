"""Tagged messages, over sends and receives that have only their order."""

from collections import defaultdict, deque

import numpy as np
import torch

from .. import ccl
from ._tensors import NUMBERS, Outputs, readable


class Messages:
    """Each message follows a header. One that overtakes the awaited tag is set aside.

    Threads may send to, and receive from, different peers at once.
    """

    def __init__(self, communicator: ccl.Communicator) -> None:
        communicator._concurrent = True
        self.communicator = communicator
        self._early: defaultdict[tuple[int, int], deque[torch.Tensor]] = defaultdict(deque)

    def send(self, tensor: torch.Tensor, peer: int, tag: int) -> None:
        data = readable(tensor)
        header = np.array([tag, NUMBERS.index(data.dtype), data.numel()], np.int64)
        with ccl.group():
            self.communicator.send(header, peer)
            self.communicator.send(data, peer)

    def recv(self, tensor: torch.Tensor, peer: int, tag: int) -> None:
        with Outputs() as outputs:
            data = outputs.writable(tensor)
            if (peer, tag) in self._early:
                self._take_early(data, peer, tag)
            else:
                self._skip_to(peer, tag)
                self.communicator.recv(data, peer)

    def _skip_to(self, peer: int, tag: int) -> None:
        header = np.empty(3, np.int64)
        while True:
            self.communicator.recv(header, peer)
            sent_tag, dtype, count = header.tolist()
            if sent_tag == tag:
                return
            early = torch.empty(count, dtype=NUMBERS[dtype], device="cpu")
            self.communicator.recv(early, peer)
            self._early[peer, sent_tag].append(early)

    def _take_early(self, data: torch.Tensor, peer: int, tag: int) -> None:
        early = self._early[peer, tag].popleft()
        if not self._early[peer, tag]:
            del self._early[peer, tag]
        if (early.dtype, early.numel()) != (data.dtype, data.numel()):
            self.communicator.abort()
            raise RuntimeError(
                f"ranks disagree: rank {peer} sent {early.numel()} {early.dtype} with tag {tag}, "
                f"but rank {self.communicator.rank} expects {data.numel()} {data.dtype}"
            )
        with torch.inference_mode():
            data.copy_(early.view(data.shape))
