"""Devices, threads, events and the vendor's errors."""

import ctypes

import numpy as np
import pytest
from infini import rt
from support import runtime_calls as calls
from support.runtime_calls import CallError, Resources, call, on_device, result, status
from support.sdks import in_a_new_thread, ones

pytestmark = pytest.mark.usefixtures("standin")


def test_an_absent_device_is_refused(device):
    count = rt.device_count(device)
    with pytest.raises(CallError, match=f"below {count}, .* but is {count}"):
        call("SetDevice", count)
    assert calls.current_device() == 0


def test_a_new_thread_allocates_on_device_0():
    def use():
        with Resources() as own:
            return calls.current_device(), calls.download(own.zeros(2), 2).tolist()

    with on_device(1):
        assert in_a_new_thread(use) == (0, [0, 0])


def test_events_report_progress_and_time():
    with Resources() as own:
        stream, start, end = own.stream(), own.event(), own.event()
        assert status("EventQuery", end) == 0
        for _ in range(2):
            call("EventRecord", start, stream)
            call("EventRecord", end, stream)
            assert status("EventQuery", end) == calls.NOT_READY
            call("EventSynchronize", end)
            assert status("EventQuery", end) == 0
        assert result("EventElapsedTime", start, end, kind=ctypes.c_float) >= 0


def test_memory_info_follows_allocations():
    def free_bytes():
        return result("MemGetInfo", ctypes.byref(ctypes.c_size_t()), kind=ctypes.c_size_t)

    before, memory = free_bytes(), result("MallocAsync", 4096, None)
    assert free_bytes() == before - 4096
    call("FreeAsync", memory, None)
    assert free_bytes() == before


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("no_memory", calls.NO_MEMORY),
        ("unsupported", calls.NOT_SUPPORTED),
        ("invalid", calls.INVALID_VALUE),
        ("internal", calls.UNKNOWN),
    ],
)
def test_an_error_keeps_its_kind_its_code_and_its_text(standin, sdk, theirs, ours):
    name, code = sdk.create_stream, getattr(sdk, theirs)
    with standin.failing(name, code), pytest.raises(CallError) as error:
        result("StreamCreate")
    assert error.value.code == ours
    assert str(error.value) == (
        f"StreamCreate: {name} failed with {sdk.spelling.format(code)}: injected into {name}"
    )


def test_a_full_device_is_a_memory_error(device):
    with pytest.raises(
        MemoryError, match=rf"cannot allocate \d+ bytes on {device}:1.*out of memory"
    ):
        rt.Tensor(2**40, device=f"{device}:1")


def use_everything():
    with Resources() as own:
        stream, event, host, memory = own.stream(), own.event(), own.pinned(8), own.zeros(8)
        call("MemsetAsync", memory, 1, 8, stream)
        call("EventRecord", event, stream)
        call("StreamWaitEvent", None, event, 0)
        call("MemcpyAsync", host, memory, 8, calls.TO_HOST, None)
        call("EventSynchronize", event)
        calls.download(memory, 8)


# A release that fails has not released, and a failed wait leaves work on freed memory.
NOT_INJECTED = ("Free", "Destroy", "Sync", "Pointer", "GetDevice", "Context")


def test_a_failure_of_any_call_surfaces_and_leaks_nothing(standin, sdk):
    use_everything()
    with standin.counting() as counts:
        use_everything()
    names = [name for name in +counts if name.startswith(sdk.prefix)]
    names = [name for name in names if not any(part in name for part in NOT_INJECTED)]
    assert len(names) >= 10
    with standin.no_leaks():
        for name in names:
            message = f"{name} failed with {sdk.spelling.format(sdk.internal)}: injected"
            with standin.failing(name, sdk.internal), pytest.raises(CallError, match=message):
                use_everything()


@pytest.mark.parametrize(
    ("make", "release", "wait"),
    [
        (["Malloc", 8], "Free", "wait_for_device"),
        (["MallocHost", 8], "FreeHost", "wait_for_device"),
        (["StreamCreate"], "StreamDestroy", "wait_for_stream"),
    ],
)
def test_a_release_reports_failed_work_and_still_releases(standin, sdk, make, release, wait):
    wait = getattr(sdk, wait)
    with (
        standin.no_leaks(),
        standin.failing(wait, sdk.internal),
        pytest.raises(CallError, match=wait),
    ):
        call(release, result(*make))


@pytest.mark.parametrize("name", ["Malloc", "Memcpy", None])
def test_python_raises_what_the_vendor_reports_and_goes_on(standin, sdk, device, name):
    name = sdk.prefix + name if name else sdk.wait_for_device
    with (
        standin.no_leaks(),
        standin.failing(name, sdk.internal),
        pytest.raises(RuntimeError, match=f"injected into {name}"),
    ):
        ones(device)
    assert ones(device).numpy().all()


def test_a_driver_that_refuses_host_addresses_still_copies(standin, sdk, device):
    x = ones(device)
    with standin.failing(f"{sdk.prefix}PointerGetAttributes", sdk.invalid):
        assert calls.download(x.data_ptr(), 4).view(np.float32) == 1
