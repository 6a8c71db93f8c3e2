"""Each scenario ends in sevens, and does not once the wait that it relies on is removed."""

import numpy as np
import pytest
from support.runtime_calls import (
    HOST_TO_HOST,
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    CallError,
    Resources,
    call,
    download,
    on_device,
    result,
)

SIZE = 100


def queue_sevens(own):
    stream, memory = own.stream(), own.zeros(SIZE)
    return stream, memory, lambda: call("MemsetAsync", memory, 7, SIZE, stream)


def read_after_event(own, source_device=0):
    reader, host, copy = own.stream(), own.pinned(SIZE), own.pinned(SIZE)
    with on_device(source_device):
        event = own.event()
        writer, memory, fill = queue_sevens(own)
    target = own.zeros(SIZE)
    fill()
    call("MemcpyAsync", host, memory, SIZE, TO_HOST, writer)
    call("EventRecord", event, writer)
    call("StreamWaitEvent", reader, event, 0)
    call("MemcpyAsync", target, host, SIZE, TO_DEVICE, reader)
    call("MemcpyAsync", copy, target, SIZE, TO_HOST, reader)
    call("StreamSynchronize", reader)
    return copy


def read_after_event_of_another_device(own):
    return read_after_event(own, source_device=1)


def blocking_read(own):
    _, memory, fill = queue_sevens(own)
    fill()
    return download(memory, SIZE)


def blocking_read_of_another_device(own):
    with on_device(1):
        _, memory, fill = queue_sevens(own)
    fill()
    return download(memory, SIZE)


def blocking_fill_after_queued_fill(own):
    stream, memory = own.stream(), own.zeros(SIZE)
    call("MemsetAsync", memory, 1, SIZE, stream)
    call("Memset", memory, 7, SIZE)
    call("StreamSynchronize", stream)
    return download(memory, SIZE)


def pageable_read(own):
    stream, memory, fill = queue_sevens(own)
    host = np.zeros(SIZE, np.uint8)
    fill()
    call("MemcpyAsync", host, memory, SIZE, TO_HOST, stream)
    return host


def pageable_write_whose_source_is_reused(own):
    stream, memory = own.stream(), own.zeros(SIZE)
    host = np.full(SIZE, 7, np.uint8)
    call("MemsetAsync", memory, 1, SIZE, stream)
    call("MemcpyAsync", memory, host, SIZE, TO_DEVICE, stream)
    host[:] = 2
    return download(memory, SIZE)


def host_to_host(own):
    first, second = own.pinned(SIZE), own.pinned(SIZE)
    stream, memory, fill = queue_sevens(own)
    fill()
    call("MemcpyAsync", first, memory, SIZE, TO_HOST, stream)
    call("MemcpyAsync", second, first, SIZE, HOST_TO_HOST, stream)
    return second


def between_devices(own):
    with on_device(1):
        target = own.zeros(SIZE)
    stream, memory, fill = queue_sevens(own)
    fill()
    call("MemcpyAsync", target, memory, SIZE, ON_DEVICE, stream)
    return download(target, SIZE)


@pytest.mark.parametrize(
    ("scenario", "wait"),
    [
        (read_after_event, "aclrtStreamWaitEvent"),
        (read_after_event_of_another_device, "aclrtSynchronizeEvent"),
        (blocking_read, "aclrtSynchronizeDevice"),
        (blocking_read_of_another_device, "aclrtSynchronizeDevice"),
        (blocking_fill_after_queued_fill, "aclrtSynchronizeDevice"),
        (pageable_read, "aclrtSynchronizeStream"),
        (pageable_write_whose_source_is_reused, "aclrtSynchronizeStream"),
        (host_to_host, "aclrtSynchronizeStream"),
        (between_devices, "aclrtSynchronizeStream"),
    ],
)
def test_a_result_depends_on_its_wait(standin, scenario, wait):
    with standin.no_leaks(), Resources() as own:
        assert (scenario(own) == 7).all()
        with standin.ignoring(wait):
            assert not (scenario(own) == 7).any()


@pytest.mark.parametrize(
    ("allocate", "free"), [("Malloc", "Free"), ("Malloc", "FreeAsync"), ("MallocHost", "FreeHost")]
)
def test_freeing_waits_for_the_work_of_any_device(standin, allocate, free):
    def free_under_queued_work():
        with on_device(1):
            memory = result(allocate, SIZE)
        call("MemsetAsync", memory, 7, SIZE, stream)
        call(free, memory, *([stream] if free == "FreeAsync" else []))

    with Resources() as own:
        with on_device(1):
            stream = own.stream()
        free_under_queued_work()
        call("StreamSynchronize", stream)
        with standin.ignoring("aclrtSynchronizeDevice"):
            free_under_queued_work()
        with pytest.raises(CallError, match="freed"):
            call("StreamSynchronize", stream)
        assert "freed" in standin.take_faults()[0]


def test_freeing_pinned_memory_waits_for_the_devices_that_used_it_and_no_other(standin):
    with Resources() as own:
        with on_device(1):
            stream, memory = own.stream(), own.zeros(SIZE)
        unused, used = result("MallocHost", SIZE), result("MallocHost", SIZE)
        call("MemcpyAsync", used + 8, memory, 8, TO_HOST, stream)
        for block, waits in ((unused, 0), (used, 1)):
            with standin.counting() as counts:
                call("FreeHost", block)
            assert counts["synchronizes on device 1"] == waits


def test_destroying_a_stream_finishes_its_work(standin):
    with Resources() as own:
        host, stream = own.pinned(SIZE), result("StreamCreate")
        call("MemsetAsync", host, 7, SIZE, stream)
        assert not host.any()
        call("StreamDestroy", stream)
        assert (host == 7).all()


def test_pinned_and_device_copies_do_not_wait(standin):
    with Resources() as own:
        stream, host, first, second = own.stream(), own.pinned(8), own.zeros(8), own.zeros(8)
        with standin.counting() as counts:
            call("MemcpyAsync", first, host, 8, TO_DEVICE, stream)
            call("MemcpyAsync", second, first, 8, ON_DEVICE, stream)
            call("MemcpyAsync", host, second, 8, TO_HOST, stream)
        assert (counts["aclrtMemcpyAsync"], counts["synchronizes"]) == (3, 0)
