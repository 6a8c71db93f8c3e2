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


@pytest.mark.parametrize(
    ("scenario", "wait"),
    [
        (ordering.read_after_event, "aclrtStreamWaitEvent"),
        (ordering.read_after_event_of_another_device, "aclrtSynchronizeEvent"),
        (ordering.blocking_read, "aclrtSynchronizeDevice"),
        (ordering.blocking_read_of_another_device, "aclrtSynchronizeDevice"),
        (ordering.blocking_fill_after_queued_fill, "aclrtSynchronizeDevice"),
        (ordering.pageable_read, "aclrtSynchronizeStream"),
        (ordering.pageable_write_whose_source_is_reused, "aclrtSynchronizeStream"),
        (ordering.host_to_host, "aclrtSynchronizeStream"),
        (ordering.between_devices, "aclrtSynchronizeStream"),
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
