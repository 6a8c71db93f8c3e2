"""Each scenario ends in sevens, and does not once the wait that it relies on is removed."""

import pytest
from support import ordering
from support.ordering import SIZE
from support.runtime_calls import (
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    CallError,
    Resources,
    call,
    on_device,
    result,
)
from support.sdks import in_a_new_thread


@pytest.mark.parametrize(
    ("scenario", "wait"),
    [
        (ordering.read_after_event, "queue_wait"),
        (ordering.read_after_event_of_another_device, "wait_for_event"),
        (ordering.blocking_read, "wait_for_device"),
        (ordering.blocking_read_of_another_device, "wait_for_device"),
        (ordering.blocking_fill_after_queued_fill, "wait_for_device"),
        (ordering.pageable_read, "wait_for_stream"),
        (ordering.pageable_write_whose_source_is_reused, "wait_for_stream"),
        (ordering.host_to_host, "wait_for_stream"),
        (ordering.between_devices, "wait_for_stream"),
    ],
)
def test_a_result_depends_on_its_wait(standin, sdk, scenario, wait):
    with standin.no_leaks(), Resources() as own:
        assert (scenario(own) == 7).all()
        with standin.ignoring(getattr(sdk, wait)):
            assert not (scenario(own) == 7).any()


@pytest.mark.parametrize(
    ("allocate", "free"), [("Malloc", "Free"), ("Malloc", "FreeAsync"), ("MallocHost", "FreeHost")]
)
def test_freeing_waits_for_the_work_of_any_device(standin, sdk, allocate, free):
    def free_under_queued_work():
        with on_device(1):
            memory = result(allocate, SIZE)
        direction = TO_HOST if allocate == "MallocHost" else ON_DEVICE
        call("MemcpyAsync", memory, source, SIZE, direction, stream)
        call(free, memory, *([stream] if free == "FreeAsync" else []))

    with Resources() as own:
        with on_device(1):
            stream, source = own.stream(), own.zeros(SIZE)
        free_under_queued_work()
        call("StreamSynchronize", stream)
        with standin.ignoring(sdk.wait_for_device):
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
        host, memory, stream = own.pinned(SIZE), own.zeros(SIZE), result("StreamCreate")
        call("MemsetAsync", memory, 7, SIZE, stream)
        call("MemcpyAsync", host, memory, SIZE, TO_HOST, stream)
        assert not host.any()
        call("StreamDestroy", stream)
        assert (host == 7).all()


def test_pinned_and_device_copies_do_not_wait(standin, sdk):
    with Resources() as own:
        stream, host, first, second = own.stream(), own.pinned(8), own.zeros(8), own.zeros(8)
        with standin.counting() as counts:
            call("MemcpyAsync", first, host, 8, TO_DEVICE, stream)
            call("MemcpyAsync", second, first, 8, ON_DEVICE, stream)
            call("MemcpyAsync", host, second, 8, TO_HOST, stream)
        assert (counts[sdk.queue_copy], counts["synchronizes"]) == (3, 0)


@pytest.mark.parametrize("queued", [False, True])
def test_a_fill_of_pinned_memory_follows_a_queued_copy(standin, queued):
    with Resources() as own:
        stream, host = own.stream(), own.pinned(SIZE)
        call("MemcpyAsync", host, own.zeros(SIZE), SIZE, TO_HOST, stream)
        call(*(("MemsetAsync", host, 7, SIZE, stream) if queued else ("Memset", host, 7, SIZE)))
        call("StreamSynchronize", stream)
        assert (host == 7).all()


def test_threads_share_the_null_stream(standin):
    with Resources() as own:
        host, memory = own.pinned(SIZE), own.zeros(SIZE)
        in_a_new_thread(lambda: call("MemsetAsync", memory, 7, SIZE, None))
        call("MemcpyAsync", host, memory, SIZE, TO_HOST, None)
        call("StreamSynchronize", None)
        assert (host == 7).all()
