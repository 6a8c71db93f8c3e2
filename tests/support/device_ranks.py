"""For tests of collectives on a device."""

import contextlib
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from infini import ccl, rt

from support.dtypes import FLOATS, decode, encode, storage
from support.runtime_calls import ON_DEVICE, TO_HOST, call, on_device, result


@dataclass(frozen=True)
class Library:
    """A platform's library of collectives."""

    name: str
    # Of its functions, and of the runtime's.
    prefix: str
    runtime_prefix: str
    has_float64: bool = False
    # The runtime's call that makes a stream wait for an event, without its prefix.
    stream_wait: str = "StreamWaitEvent"

    @property
    def file(self):
        return f"lib{self.name.lower()}.so"

    def reduces(self, dtype, op):
        if self.name == "HCCL":
            signed = dtype in (*FLOATS, "int8", "int16", "int32", "int64")
            return signed and not (op == "prod" and dtype in ("int16", "bfloat16"))
        if self.name == "CNCL":
            return dtype != "float64"
        return self.has_float64 if dtype == "float64" else "int16" not in dtype


LIBRARIES = {
    "ascend": Library("HCCL", "Hccl", "aclrt"),
    "cambricon": Library("CNCL", "cncl", "cnrt", stream_wait="QueueWaitNotifier"),
    "nvidia": Library("NCCL", "nccl", "cuda", has_float64=True),
    "iluvatar": Library("NCCL", "nccl", "cuda"),
    "metax": Library("MCCL", "mccl", "mc"),
    "moore": Library("MCCL", "mccl", "musa"),
    "hygon": Library("RCCL", "nccl", "hip", has_float64=True),
}


def devices_of(platform, count):
    """Skips the test on a machine with fewer."""
    if rt.device_count(platform) < count:
        pytest.skip(f"needs {count} devices")
    return [f"{platform}:{index}" for index in range(count)]


@contextlib.contextmanager
def connected(devices):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(comm) for comm in ccl.Communicator.init_all(devices)]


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


def call_on(index, name, *arguments):
    with on_device(index):
        call(name, *arguments)


def queue_copy(to, source, stream=None):
    """Of one float."""
    call_on(to.device.index, "MemcpyAsync", to.data_ptr(), source.data_ptr(), 4, ON_DEVICE, stream)


def read_after(buffer, stream=None):
    """Its first float. Waits for that stream alone."""
    value = np.zeros(1, np.float32)
    call_on(buffer.device.index, "MemcpyAsync", value, buffer.data_ptr(), 4, TO_HOST, stream)
    call_on(buffer.device.index, "StreamSynchronize", stream)
    return value[0]


def sum_between_copies(comms, first, group=ccl.group):
    """What rank `first` reads, if each rank's default stream has a copy on either side."""
    inputs, sums, results = (spread(comms, rows) for rows in ([[1], [2]], [[0]] * 2, [[0]] * 2))
    with group():
        for rank, comm in enumerate(comms):
            queue_copy(sums[rank], inputs[rank])
            comm.all_reduce(sums[rank])
    for copy, total in zip(results, sums, strict=True):
        queue_copy(copy, total)
    return read_after(results[first])


@contextlib.contextmanager
def new_streams(comms):
    """One on each rank's device."""
    with contextlib.ExitStack() as stack:
        streams = []
        for index in (comm.device.index for comm in comms):
            with on_device(index):
                streams.append(result("StreamCreate"))
            stack.callback(call_on, index, "StreamDestroy", streams[-1])
            stack.callback(call_on, index, "StreamSynchronize", streams[-1])
        yield streams
