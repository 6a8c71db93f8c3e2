"""Devices, threads, events, graphs and CANN's errors."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from infini import ops, rt
from support import runtime_calls as calls
from support.runtime_calls import CallError, Resources, call, on_device, result, status

pytestmark = pytest.mark.usefixtures("standin")

ACL_OUT_OF_MEMORY, ACL_UNSUPPORTED, ACL_INTERNAL = 207001, 207000, 507899


@pytest.fixture
def acl(standin):
    return ctypes.CDLL(str(standin.folder / "libascendcl.so"))


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def ones(device):
    return rt.Tensor.from_dlpack(np.ones((2, 64), np.float32)).to(device)


def test_capabilities():
    capabilities = rt.capabilities("ascend")
    assert (capabilities.kv_block_size, capabilities.lengths_on_host) == (128, True)
    assert "bfloat16" in capabilities.dtypes
    assert not capabilities.graphs


def test_an_absent_device_is_refused():
    count = rt.device_count("ascend")
    with pytest.raises(CallError, match=f"below {count}, .* but is {count}"):
        call("SetDevice", count)
    assert calls.current_device() == 0


def test_a_new_thread_allocates_on_device_0():
    def use():
        with Resources() as own:
            return calls.current_device(), calls.download(own.zeros(2), 2).tolist()

    with on_device(1):
        assert in_a_new_thread(use) == (0, [0, 0])


@pytest.mark.parametrize("index", [0, 1])
def test_a_new_thread_runs_an_operator_and_enters_only_its_device(standin, index):
    x = ones(f"ascend:{index}")
    with standin.counting() as counts:
        in_a_new_thread(lambda: ops.add(x, x, x))
    assert counts["aclrtSetDevice"] == 1
    assert (x.numpy() == 2).all()


def test_a_call_leaves_the_thread_in_a_context_that_another_library_made(acl):
    def use():
        context, after = ctypes.c_void_p(), ctypes.c_void_p()
        assert acl.aclrtCreateContext(ctypes.byref(context), 0) == 0
        assert ones("ascend:1").numpy().all()
        assert acl.aclrtGetCurrentContext(ctypes.byref(after)) == 0
        assert after.value == context.value
        with on_device(1):
            assert acl.aclrtDestroyContext(context) == 0
        assert ones("ascend:0").numpy().all()

    in_a_new_thread(use)


def test_a_device_that_another_library_sets_is_current(acl):
    def use():
        call("SetDevice", 0)
        assert acl.aclrtSetDevice(1) == 0
        return calls.current_device()

    assert in_a_new_thread(use) == 1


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


def test_graphs_are_refused_with_the_reason():
    with Resources() as own, pytest.raises(CallError, match="lengths from the host") as error:
        call("StreamBeginCapture", own.stream(), 0)
    assert error.value.code == calls.NOT_SUPPORTED


def test_scratch_memory_does_not_grow_while_another_library_captures(acl):
    x, out = ones("ascend"), ones("ascend")
    with Resources() as own:
        stream = own.stream()
        assert acl.aclmdlRICaptureBegin(ctypes.c_void_p(stream), 0) == 0
        with pytest.raises(NotImplementedError, match="during graph capture"):
            ops.softmax(x, -1, None, out, stream=stream)
        assert acl.aclmdlRICaptureEnd(ctypes.c_void_p(stream), None) == 0
        ops.softmax(x, -1, None, out, stream=stream)
    assert (out.numpy() == 1 / 64).all()


@pytest.mark.parametrize(
    ("code", "ours"),
    [
        (ACL_OUT_OF_MEMORY, calls.NO_MEMORY),
        (ACL_UNSUPPORTED, calls.NOT_SUPPORTED),
        (107000, calls.INVALID_VALUE),
        (ACL_INTERNAL, calls.UNKNOWN),
    ],
)
def test_an_error_keeps_its_kind_its_code_and_its_text(standin, code, ours):
    with standin.failing("aclrtCreateStream", code), pytest.raises(CallError) as error:
        result("StreamCreate")
    assert error.value.code == ours
    assert str(error.value) == (
        f"StreamCreate: aclrtCreateStream failed with code {code}: injected into aclrtCreateStream"
    )


def test_a_full_device_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"cannot allocate \d+ bytes on ascend:1.*out of memory"):
        rt.Tensor(2**40, device="ascend:1")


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
NOT_INJECTED = ("Free", "Destroy", "Synchronize", "Pointer", "GetDevice", "Context")


def test_a_failure_of_any_call_surfaces_and_leaks_nothing(standin):
    use_everything()
    with standin.counting() as counts:
        use_everything()
    names = [name for name in +counts if name.startswith("aclrt")]
    names = [name for name in names if not any(part in name for part in NOT_INJECTED)]
    assert len(names) >= 10
    with standin.no_leaks():
        for name in names:
            message = f"{name} failed with code {ACL_INTERNAL}: injected"
            with standin.failing(name, ACL_INTERNAL), pytest.raises(CallError, match=message):
                use_everything()


@pytest.mark.parametrize(
    ("make", "release", "wait"),
    [
        (["Malloc", 8], "Free", "aclrtSynchronizeDevice"),
        (["MallocHost", 8], "FreeHost", "aclrtSynchronizeDevice"),
        (["StreamCreate"], "StreamDestroy", "aclrtSynchronizeStream"),
    ],
)
def test_a_release_reports_failed_work_and_still_releases(standin, make, release, wait):
    with (
        standin.no_leaks(),
        standin.failing(wait, ACL_INTERNAL),
        pytest.raises(CallError, match=wait),
    ):
        call(release, result(*make))


@pytest.mark.parametrize("name", ["aclrtMalloc", "aclrtMemcpy", "aclrtSynchronizeDevice"])
def test_python_raises_what_cann_reports_and_goes_on(standin, name):
    with (
        standin.no_leaks(),
        standin.failing(name, ACL_INTERNAL),
        pytest.raises(RuntimeError, match=f"injected into {name}"),
    ):
        ones("ascend")
    assert ones("ascend").numpy().all()


def test_a_driver_that_refuses_host_addresses_still_copies(standin):
    x = ones("ascend")
    with standin.failing("aclrtPointerGetAttributes", 107000):
        assert calls.download(x.data_ptr(), 4).view(np.float32) == 1
