"""For tests of collectives on a device."""

from types import SimpleNamespace

import numpy as np
from infini import ccl, rt

from support.dtypes import decode, encode, storage


class Buffer:
    """Values in a device's memory. A slice shares it."""

    def __init__(self, values, dtype, device):
        stored = encode(values, dtype)
        self._owner = rt.Tensor.from_dlpack(stored.view(np.uint8)).to(device)
        self.dtype = dtype
        self.device = SimpleNamespace(type=self._owner.device.type, index=self._owner.device.index)
        self.shape = stored.shape
        self._start = 0

    def __getitem__(self, part):
        view = object.__new__(Buffer)
        vars(view).update(vars(self), _start=part.start, shape=(part.stop - part.start,))
        return view

    def data_ptr(self):
        return self._owner.data_ptr() + self._start * storage(self.dtype).itemsize

    def stride(self):
        return (1,)

    def read(self):
        rt.synchronize(self._owner.device)
        stored = self._owner.numpy().view(storage(self.dtype))
        return decode(stored[self._start : self._start + self.shape[0]], self.dtype)


def spread(comms, rows, dtype="float32"):
    """A buffer for each rank."""
    return [Buffer(row, dtype, comm.device) for comm, row in zip(comms, rows, strict=True)]


def together(comms, method, *columns, **options):
    """Calls `method` on every rank from this thread, with its own entry of each column."""
    with ccl.group():
        for comm, *arguments in zip(comms, *columns, strict=True):
            getattr(comm, method)(*arguments, **options)


def assert_hold(buffers, rows):
    for buffer, row in zip(buffers, rows, strict=True):
        np.testing.assert_array_equal(buffer.read(), row)
