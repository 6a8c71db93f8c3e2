"""Uses of streams and copies that each end in sevens, if the runtime keeps their order."""

import numpy as np

from support.runtime_calls import (
    HOST_TO_HOST,
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    call,
    download,
    on_device,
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
