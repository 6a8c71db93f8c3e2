"""Either end of a copy may be read, rewritten or freed as early as the manual says."""

import ctypes
import itertools

import numpy as np
import pytest
from infini import rt
from support.runtime_calls import TO_HOST, Resources, call, download, on_device, result

SIZE = 200
PLACES = ["pageable", "pinned", "device", "peer"]
each_pair = pytest.mark.parametrize(("source", "target"), itertools.product(PLACES, repeat=2))


@pytest.fixture
def own(device, request):
    if device == "cpu":
        pytest.skip("on the CPU a copy is done when its call returns")
    if "peer" in request.node.callspec.params.values() and rt.device_count(device) < 2:
        pytest.skip("needs two devices")
    with on_device(0), Resources() as resources:
        yield resources


class End:
    """Bytes of one value. It is used on a stream of its own, so nothing waits for it by chance."""

    def __init__(self, own, place, value):
        self.index = int(place == "peer")
        self.is_host = place in ("pageable", "pinned")
        self.release = {"pageable": None, "pinned": "FreeHost"}.get(place, "Free")
        with on_device(self.index):
            self.stream, self.window = own.stream(non_blocking=True), own.pinned(SIZE)
            if place == "pageable":
                self.array = np.empty(SIZE, np.uint8)
                self.address = self.array.ctypes.data
            else:
                self.address = result("MallocHost" if self.is_host else "Malloc", SIZE)
        own.callback(self.free)
        self.write(value)

    def free(self):
        if self.release:
            call(self.release, self.address)
        self.release = None

    def _on_host(self):
        return np.ctypeslib.as_array((ctypes.c_uint8 * SIZE).from_address(self.address))

    def write(self, value):
        if self.is_host:
            self._on_host()[:] = value
        else:
            call("MemsetAsync", self.address, value, SIZE, self.stream)
            call("StreamSynchronize", self.stream)

    def read(self):
        if self.is_host:
            return set(self._on_host())
        call("MemcpyAsync", self.window, self.address, SIZE, TO_HOST, self.stream)
        call("StreamSynchronize", self.stream)
        return set(self.window)


def copy(name, source, target, *stream):
    kind = (not target.is_host) + 2 * (not source.is_host)
    call(name, target.address, source.address, SIZE, kind, *stream)


@each_pair
def test_a_blocking_copy_is_complete_on_return(own, source, target):
    source, target = End(own, source, 7), End(own, target, 1)
    copy("Memcpy", source, target)
    source.write(2)
    assert target.read() == {7}


@pytest.mark.parametrize("place", ["device", "peer"])
def test_a_blocking_fill_is_complete_on_return(own, place):
    end = End(own, place, 1)
    call("Memset", end.address, 7, SIZE)
    assert end.read() == {7}


@each_pair
def test_a_queued_copy_is_complete_once_its_stream_is(own, source, target):
    source, target, stream = End(own, source, 7), End(own, target, 1), own.stream(non_blocking=True)
    copy("MemcpyAsync", source, target, stream)
    call("StreamSynchronize", stream)
    source.write(2)
    assert target.read() == {7}


@pytest.mark.parametrize("target", PLACES)
def test_a_pageable_source_is_the_caller_s_again_on_return(own, target):
    source, target, stream = (
        End(own, "pageable", 7),
        End(own, target, 1),
        own.stream(non_blocking=True),
    )
    copy("MemcpyAsync", source, target, stream)
    source.write(2)
    call("StreamSynchronize", stream)
    assert target.read() == {7}


@pytest.mark.parametrize("target", PLACES)
def test_a_queued_copy_comes_between_its_neighbours(own, target):
    source, target, stream = (
        End(own, "device", 1),
        End(own, target, 1),
        own.stream(non_blocking=True),
    )
    call("MemsetAsync", source.address, 7, SIZE, stream)
    copy("MemcpyAsync", source, target, stream)
    call("MemsetAsync", source.address, 2, SIZE, stream)
    call("StreamSynchronize", stream)
    assert target.read() == {7}


@pytest.mark.parametrize("freed", ["source", "target"])
@pytest.mark.parametrize(
    ("source", "target"), [("pinned", "device"), ("device", "pinned"), ("device", "device")]
)
def test_an_end_may_be_freed_while_its_copy_is_queued(own, source, target, freed):
    source, target, stream = End(own, source, 7), End(own, target, 1), own.stream(non_blocking=True)
    copy("MemcpyAsync", source, target, stream)
    gone = source if freed == "source" else target
    gone.free()
    # It may get the same memory.
    successor = End(own, "pinned" if gone.is_host else "device", 2)
    call("StreamSynchronize", stream)
    assert successor.read() == {2}
    assert freed == "target" or target.read() == {7}


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
@pytest.mark.parametrize(("source", "target"), itertools.permutations(["cpu", "device", "peer"], 2))
def test_the_source_of_to_may_be_rewritten_at_once(own, device, source, target, dtype):
    names = {"cpu": "cpu", "device": f"{device}:0", "peer": f"{device}:1"}
    x = rt.Tensor.from_dlpack(np.full(SIZE, 7, np.uint8)).to(names[source])
    with on_device(int(source == "peer")):
        stream = own.stream(non_blocking=True)
    y = x.to(names[target], dtype)
    if source == "cpu":
        x.numpy()[:] = 2
    else:
        call("MemsetAsync", x.data_ptr(), 2, SIZE, stream)
        call("StreamSynchronize", stream)
        assert set(download(x.data_ptr(), SIZE)) == {2}
    assert set(y.numpy()) == {7}
