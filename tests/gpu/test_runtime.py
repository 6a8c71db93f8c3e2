"""Capabilities, devices, events, and whose work a copy or a free waits for."""

import ctypes
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from infini import ops, rt
from support import runtime_calls as calls
from support.runtime_calls import CallError, Resources, call, download, on_device, result, status

pytestmark = pytest.mark.usefixtures("standin")

SIZE = 64
FRESH_THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from infini import ops, rt
from support.runtime_calls import current_device
from support.standin import Standin

def add_on(index):
    x = rt.Tensor(4, device=f"nvidia:{index}")
    ops.add(x, x, x)
    x.numpy()
    return current_device()

for index in (1, 0, 1):
    with ThreadPoolExecutor(1) as thread:
        ended_on = thread.submit(add_on, index).result()
    print(ended_on, Standin(Path(sys.argv[1])).counters()["contexts on device 0"])
"""


@pytest.fixture(autouse=True)
def _on_device_0():
    with on_device(0):
        yield


def ones(device):
    return rt.Tensor.from_dlpack(np.ones((2, 64), np.float32)).to(device)


def test_capabilities(device):
    capabilities = rt.capabilities(device)
    assert (capabilities.graphs, capabilities.lengths_on_host) == (True, False)
    assert {"float32", "float16", "bfloat16"} <= set(capabilities.dtypes)
    assert ("float64" in capabilities.dtypes) == (device in ("nvidia", "hygon"))


def test_doctor_gives_the_devices_and_the_evidence(device):
    command = [sys.executable, "-m", "infini", "doctor", "--json"]
    backends = json.loads(subprocess.check_output(command))["backends"]
    backend = next(each for each in backends if each["name"] == device)
    assert len(backend["devices"]) == rt.device_count(device)
    level = "vendor headers" if device == "nvidia" else "stand-in"
    assert backend["details"]["evidence"] == level
    assert "no_devices" not in backend["details"]


def test_an_absent_device_is_refused(device):
    count = rt.device_count(device)
    with pytest.raises(CallError, match=f"{device}:{count} does not exist.* below {count}"):
        call("SetDevice", count)
    assert calls.current_device() == 0


def test_a_fresh_thread_goes_back_to_device_0_only_if_that_is_open(standin, device):
    if device != "nvidia":
        pytest.skip("only CUDA is known to open a device on choosing it")
    command = [sys.executable, "-c", FRESH_THREADS, standin.folder]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert lines.splitlines() == ["1 0", "0 1", "0 1"]


def test_an_event_is_not_ready_until_its_work_is_and_that_is_no_error(device):
    x = ones(device)
    with Resources() as own:
        stream, start, end = own.stream(), own.event(), own.event()
        call("EventRecord", start, stream)
        call("EventRecord", end, stream)
        assert status("EventQuery", end) == calls.NOT_READY
        ops.add(x, x, x)
        call("EventSynchronize", end)
        assert status("EventQuery", end) == 0
        assert result("EventElapsedTime", start, end, kind=ctypes.c_float) >= 0


def test_a_blocking_copy_follows_the_work_of_the_device_that_owns_the_memory():
    with Resources() as own:
        target = own.zeros(SIZE)
        with on_device(1):
            stream, source = own.stream(), own.zeros(SIZE)
        call("MemsetAsync", source, 7, SIZE, stream)
        assert (download(source, SIZE) == 7).all()
        call("MemsetAsync", source, 9, SIZE, stream)
        call("Memcpy", target, source, SIZE, calls.ON_DEVICE)
        assert (download(target, SIZE) == 9).all()


@pytest.mark.parametrize("suffix", ["", "Async"])
def test_a_free_follows_queued_work(standin, suffix):
    with standin.no_leaks(), Resources() as own, on_device(1):
        stream = own.stream()
        extra = [stream] if suffix else []
        memory = result(f"Malloc{suffix}", SIZE, *extra)
        call("MemsetAsync", memory, 7, SIZE, stream)
        with on_device(0):
            call(f"Free{suffix}", memory, *extra)
        call("StreamSynchronize", stream)


@pytest.mark.parametrize("mode", [0, 1, 2], ids=["global", "thread-local", "relaxed"])
@pytest.mark.parametrize("kind", ["", "Host"])
def test_a_free_in_another_thread_waits_for_the_end_of_a_capture(standin, kind, mode):
    with standin.no_leaks(), Resources() as own, ThreadPoolExecutor(1) as thread:
        stream, memory = own.stream(non_blocking=True), result(f"Malloc{kind}", SIZE)
        graph = ctypes.c_void_p()
        call("StreamBeginCapture", stream, mode)
        try:
            thread.submit(call, f"Free{kind}", memory).result()
            with pytest.raises(CallError, match="freed already"):
                thread.submit(call, f"Free{kind}", memory).result()
        finally:
            call("StreamEndCapture", stream, ctypes.byref(graph))
        call("GraphDestroy", graph.value)


def test_freeing_pinned_memory_waits_for_the_devices_that_used_it_and_no_other():
    with Resources() as own:
        with on_device(1):
            stream, memory, copied = own.stream(), own.zeros(SIZE), own.event()
        unused, used = result("MallocHost", SIZE), result("MallocHost", SIZE)
        call("MemcpyAsync", used + 8, memory, 8, calls.TO_HOST, stream)
        call("EventRecord", copied, stream)
        call("FreeHost", unused)
        assert status("EventQuery", copied) == calls.NOT_READY
        call("FreeHost", used)
        assert status("EventQuery", copied) == 0


def test_kept_pinned_blocks_are_reused_and_not_freed_twice():
    with on_device(1):
        blocks = set()
        for size in range(1 << 16, 1 << 17, 256):
            block = result("MallocHost", size)
            ctypes.memset(block, 0, size)
            call("FreeHost", block)
            blocks.add(block)
        assert len(blocks) <= 5
        with pytest.raises(CallError, match="freed already"):
            call("FreeHost", block)


def test_a_full_device_is_a_memory_error_that_no_later_launch_is_blamed_for(device):
    x = ones(f"{device}:1")
    with pytest.raises(MemoryError, match=rf"cannot allocate \d+ bytes on {device}:1"):
        rt.Tensor(2**40, device=f"{device}:1")
    ops.add(x, x, x)
    assert (x.numpy() == 2).all()
