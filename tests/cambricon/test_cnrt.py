"""What is CNRT's own: chips, graphs and its last error. tests/sdk_backends has the rest."""

import ctypes
import json

import numpy as np
import pytest
from infini import ops, rt
from support import runtime_calls as calls
from support.runtime_calls import CallError, Resources, call, on_device, result, status
from support.sdks import in_a_new_thread, ones, python, python_output

pytestmark = pytest.mark.usefixtures("standin")

GLOBAL, THREAD_LOCAL, RELAXED = range(3)
NOT_READY, BUSY = 1, 632014

# A `torch.mlu` that has only streams, over tensors that really are of device type `mlu`.
BESIDE_TORCH_MLU = """
import ctypes, types
import numpy as np, torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

cnrt, queue, legacy = ctypes.CDLL("libcnrt.so"), ctypes.c_void_p(), ctypes.c_void_p(2)
assert cnrt.cnrtSetDevice(1) == cnrt.cnrtQueueCreate(ctypes.byref(queue)) == 0
_setup_privateuseone_for_python_backend("mlu")
torch.mlu.current_stream = {1: types.SimpleNamespace(mlu_stream=queue.value)}.get

from infini import ops, rt

ours = rt.Tensor.from_dlpack(np.ones(1, np.float32)).to("cambricon:1")
x = torch.from_dlpack(ours.__dlpack__())
assert str(x.device) == "mlu:1"

def show_after(waited):
    value, address = ctypes.c_float(), ctypes.c_void_p(x.data_ptr())
    assert cnrt.cnrtQueueSync(waited) == 0
    assert cnrt.cnrtMemcpy(ctypes.byref(value), address, ctypes.c_size_t(4), 2) == 0
    print(value.value)

ops.add(x, x, x)
show_after(legacy), show_after(queue)
ops.add(x, x, x, stream=0)
show_after(queue), show_after(legacy)
"""


@pytest.fixture
def cnrt(standin):
    return ctypes.CDLL(str(standin.folder / "libcnrt.so"))


def doctor(**environment):
    report = json.loads(python_output("-m", "infini", "doctor", "--json", **environment))
    return next(each for each in report["backends"] if each["name"] == "cambricon")


def test_capabilities():
    capabilities = rt.capabilities("cambricon")
    assert capabilities.graphs
    assert capabilities.lengths_on_host
    assert "bfloat16" in capabilities.dtypes
    with pytest.raises(ValueError, match=r"below \d, the device count, but is cambricon:9"):
        rt.capabilities("cambricon:9")


def test_a_chip_without_bfloat16_does_not_offer_it():
    program = "import infini.rt; print(*infini.rt.capabilities('mlu').dtypes)"
    offered = set(python_output("-c", program, STANDIN_MLU="MLU370-X8").split())
    assert set(rt.capabilities("cambricon").dtypes) - offered == {"bfloat16"}


def test_doctor_gives_the_chip_and_the_evidence():
    backend = doctor(STANDIN_MLU="MLU590-M9")
    assert set(backend["devices"]) == {"MLU590-M9"}
    details = backend["details"]
    assert (details["evidence"], details["collectives"]) == ("stand-in", "CNCL")
    assert details["cnrt_version"] == "6.14.1"


def test_a_machine_without_a_device_has_none_and_says_so():
    assert doctor(STANDIN_DEVICES="0")["devices"] == []
    process = python(
        "-c", "import infini.rt; infini.rt.Tensor(1, device='mlu')", STANDIN_DEVICES="0"
    )
    assert process.returncode == 1
    assert "there is no cambricon device" in process.stderr


def test_a_device_that_another_library_sets_is_current_and_stays_so(cnrt):
    def use():
        assert cnrt.cnrtSetDevice(1) == 0
        x = ones("cambricon:0")
        ops.add(x, x, x)
        return calls.current_device()

    assert in_a_new_thread(use) == 1


def test_mlu_tensors_run_on_torch_s_current_queue_and_null_is_its_default_one():
    assert python_output("-c", BESIDE_TORCH_MLU).split() == ["1.0", "2.0", "2.0", "4.0"]


@pytest.mark.parametrize("pending", [NOT_READY, BUSY])
def test_no_error_is_left_for_another_library_to_find(standin, cnrt, pending):
    with Resources() as own:
        with standin.failing("cnrtQueryNotifier", pending):
            assert status("EventQuery", own.event()) == calls.NOT_READY
        assert cnrt.cnrtGetLastError() == 0
    assert status("SetDevice", 99) == calls.INVALID_VALUE
    assert cnrt.cnrtGetLastError() == 0


def test_a_fill_of_pageable_memory_is_refused():
    host = np.zeros(4, np.uint8)
    with pytest.raises(CallError, match="device or pinned memory"):
        call("Memset", host, 1, 4)
    assert not host.any()


def end_capture(stream):
    graph = ctypes.c_void_p()
    call("StreamEndCapture", stream, ctypes.byref(graph))
    return graph.value


@pytest.mark.parametrize("mode", [GLOBAL, RELAXED])
@pytest.mark.parametrize("index", [0, 1])
def test_a_graph_replays_operators_whichever_device_is_current(standin, mode, index):
    x = ones(f"cambricon:{index}")
    ops.add(x, x, x)
    with standin.no_leaks(), Resources() as own:
        with on_device(index):
            stream = own.stream()
        rt.synchronize(x.device)
        ops.add(x, x, x, stream=stream)
        call("StreamBeginCapture", stream, mode)
        ops.add(x, x, x, stream=stream)
        graph = end_capture(stream)
        executable = result("GraphInstantiate", graph)
        call("GraphDestroy", graph)
        own.callback(call, "GraphExecDestroy", executable)
        assert (x.numpy() == 4).all()
        for _ in range(2):
            call("GraphLaunch", executable, stream)
        assert (x.numpy() == 16).all()


def test_scratch_memory_does_not_grow_during_a_capture():
    x, out = ones("cambricon"), ones("cambricon")
    weight = rt.Tensor.from_dlpack(np.ones(64, np.float32)).to("cambricon")
    with Resources() as own:
        stream = own.stream()
        call("StreamBeginCapture", stream, GLOBAL)
        with pytest.raises(NotImplementedError, match="during graph capture"):
            ops.rms_norm(x, weight, 1e-6, out, stream=stream)
        call("GraphDestroy", end_capture(stream))


@pytest.mark.parametrize(
    ("mode", "code"), [(THREAD_LOCAL, calls.NOT_SUPPORTED), (3, calls.INVALID_VALUE)]
)
def test_a_mode_that_cnrt_lacks_is_refused(mode, code):
    with Resources() as own:
        assert status("StreamBeginCapture", own.stream(), mode) == code


def test_a_wait_spoils_a_capture_and_the_stream_goes_on():
    with Resources() as own:
        stream = own.stream()
        call("StreamBeginCapture", stream, RELAXED)
        with pytest.raises(CallError, match="while a queue is capturing"):
            call("StreamSynchronize", stream)
        with pytest.raises(CallError, match="the capture has failed"):
            end_capture(stream)
        call("StreamSynchronize", stream)
