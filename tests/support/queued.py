"""A call's tensors as a busy program has them: on their way to the device, on a stream."""

import ctypes
import os

import infini.rt
import numpy as np

from support.runtime_calls import TO_DEVICE, TO_HOST, Resources, call
from support.tensors import Upload

_SEPARATE = "INFINI_SEPARATE_SCRATCH"
# Replacing a variable is safe beside a thread that reads it, and adding one is not.
os.environ.setdefault(_SEPARATE, "0")


class QueuedUpload(Upload):
    """Use it in a `with`. The copies are queued on `stream`, which no other is ordered with.

    Each piece of that stream's scratch memory is an allocation of its own.
    """

    def __init__(self, arguments, device):
        self._arguments, self._device = arguments, device
        self._pinned, self._returned = {}, {}

    def __enter__(self):
        with Resources() as self._own:
            self._own.callback(os.environ.__setitem__, _SEPARATE, "0")
            os.environ[_SEPARATE] = "1"
            self.stream = self._own.stream(non_blocking=True)
            self._own.callback(lambda: self._copies.clear())
            super().__init__(self._arguments, self._device)
            for key, pinned in self._pinned.items():
                self._queue(self._copies[key].data_ptr(), pinned, pinned.size, TO_DEVICE)
            self._release = self._own.pop_all()
        return self

    def __exit__(self, *_):
        self._release.close()

    def reuse_host_tensors(self):
        """They are the caller's again once the call has returned."""
        for key, copy in self._copies.items():
            if key not in self._pinned:
                self._returned[key] = copy.numpy().copy()
                ctypes.memset(copy.data_ptr(), 0x7F, copy.shape[0])

    def _copy_of(self, memory, platform):
        if platform == "cpu":
            return super()._copy_of(memory, platform)
        self._pinned[id(memory)] = self._own.pinned(memory.size)
        self._pinned[id(memory)][:] = memory
        return infini.rt.Tensor(memory.shape, "uint8", platform)

    def _queue(self, *arguments):
        call("MemcpyAsync", *arguments, self.stream)

    def _download(self):
        for key, pinned in self._pinned.items():
            self._queue(pinned, self._copies[key].data_ptr(), pinned.size, TO_HOST)
        call("StreamSynchronize", self.stream)
        on_host = {key: x.numpy() for key, x in self._copies.items() if key not in self._pinned}
        return {key: np.array(x) for key, x in (on_host | self._returned | self._pinned).items()}
