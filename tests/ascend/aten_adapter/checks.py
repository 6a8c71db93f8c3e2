"""The ATen slot on the torch_npu stand-in. test_aten_adapter.py sets it up and runs this."""

import contextlib
import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_bool, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from infini import ops, rt

DEVICE = 1
VALUES = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
STALE = np.full_like(VALUES, 7)
DEVICE_TO_HOST, DEVICE_TO_DEVICE = 2, 3

acl = ctypes.CDLL("libascendcl.so")
npu = ctypes.CDLL("libtorch_npu.so")
npu.StandInStream.restype = c_int64
npu.StandInDefaultStream.restype = c_void_p


@contextlib.contextmanager
def stand_in(behaviour):
    flag = c_bool.in_dll(npu, f"stand_in_{behaviour}")
    flag.value = True
    try:
        yield
    finally:
        flag.value = False


def upload(values):
    return rt.Tensor.from_dlpack(values).to(f"ascend:{DEVICE}")


def copy_arguments(target, source, kind):
    size = c_size_t(VALUES.nbytes)
    return c_void_p(target), size, c_void_p(source), size, kind


def launch_copy(source, target, stream):
    """A direct launch, as those of the other slots are."""
    arguments = copy_arguments(target.data_ptr(), source.data_ptr(), DEVICE_TO_DEVICE)
    assert acl.aclrtMemcpyAsync(*arguments, c_void_p(stream)) == 0


def peek(tensor):
    """Waits for nothing."""
    values = np.empty_like(VALUES)
    arguments = copy_arguments(values.ctypes.data, tensor.data_ptr(), DEVICE_TO_HOST)
    assert acl.aclrtMemcpy(*arguments) == 0
    return values.tolist()


def after(stream, tensor):
    assert acl.aclrtSynchronizeStream(c_void_p(stream)) == 0
    return peek(tensor)


def aten_abs(x, out, stream):
    ops.abs(x, out, stream=stream, implementation_index=8)


def new_stream():
    stream = c_void_p()
    assert acl.aclrtCreateStream(byref(stream)) == 0
    return stream.value


@pytest.fixture(autouse=True)
def x():
    tensor = upload(VALUES)
    npu.StandInSetDevice(DEVICE)
    assert acl.aclrtSetDevice(DEVICE) == 0
    aten_abs(tensor, upload(STALE), 0)
    return tensor


@pytest.fixture
def out():
    return upload(STALE)


@pytest.fixture(params=["null", "external", "torch_npu's default"])
def stream(request):
    if request.param == "external":
        return new_stream()
    return 0 if request.param == "null" else npu.StandInDefaultStream(DEVICE)


@pytest.mark.parametrize(
    ("name", "attributes", "reference"),
    [("abs", (), np.abs), ("tril", (1,), np.tril), ("triu", (-1,), np.triu)],
)
def test_operators_run_in_the_aten_slot(x, out, stream, capfd, name, attributes, reference):
    capfd.readouterr()
    getattr(ops, name)(x, *attributes, out, stream=stream, implementation_index=8)
    trace = json.loads(capfd.readouterr().err.removeprefix("[INFINI_OPS_TRACE_CALLS]"))
    assert trace == {"operator_name": name.title(), "device_type": "ascend", "implementation": 8}
    assert peek(out) == STALE.tolist()
    assert after(stream, out) == reference(VALUES, *attributes).tolist()


def test_a_view_may_be_strided_and_start_anywhere(x, out):
    class Column:
        shape, dtype, device = (3,), "float32", x.device

        def __init__(self, tensor, index):
            self.data_ptr = lambda: tensor.data_ptr() + 4 * index
            self.stride = lambda: (4,)

    aten_abs(Column(x, 1), Column(out, 3), 0)
    expected = STALE.copy()
    expected[:, 3] = np.abs(VALUES[:, 1])
    assert after(0, out) == expected.tolist()


def test_an_external_stream_is_the_only_one_used(x, out):
    aten_abs(x, out, new_stream())
    assert after(0, out) == after(npu.StandInDefaultStream(DEVICE), out) == STALE.tolist()


def follows_an_earlier_launch(x, out):
    filled_late = upload(STALE)
    launch_copy(x, filled_late, 0)
    aten_abs(filled_late, out, 0)
    return after(npu.StandInDefaultStream(DEVICE), out) == np.abs(VALUES).tolist()


def precedes_a_later_launch(x, out, stream=0):
    copy = upload(STALE)
    aten_abs(x, out, stream)
    launch_copy(out, copy, stream)
    return after(stream, copy) == np.abs(VALUES).tolist()


@pytest.mark.parametrize("is_ordered", [follows_an_earlier_launch, precedes_a_later_launch])
def test_the_null_stream_is_ordered_by_a_wait_on_each_side(standin, x, out, is_ordered):
    with standin.ignoring("aclrtStreamWaitEvent"):
        assert not is_ordered(x, upload(STALE))
    assert is_ordered(x, out)


def test_the_host_queue_is_drained_before_a_later_launch(x, out, stream):
    overtaken = upload(STALE)
    with stand_in("skips_drains"):
        assert not precedes_a_later_launch(x, overtaken, stream)
    assert precedes_a_later_launch(x, out, stream)
    rt.synchronize(x.device)


def test_what_a_failed_call_had_queued_is_still_ordered(x, out, stream):
    with stand_in("throws_after_queueing"), pytest.raises(RuntimeError, match=r"^abs: .*on fire"):
        aten_abs(x, out, stream)
    assert after(stream, out) == np.abs(VALUES).tolist()


def test_a_failure_in_the_host_queue_is_an_error(x, out, stream):
    with stand_in("fails_tasks"), pytest.raises(RuntimeError, match="task queue has failed"):
        aten_abs(x, out, stream)
    assert precedes_a_later_launch(x, out, stream)


@pytest.mark.parametrize("torch_device", [0, 1])
@pytest.mark.parametrize("acl_device", [0, 1])
def test_devices_and_streams_are_restored(x, out, stream, torch_device, acl_device):
    def state():
        device = c_int()
        assert acl.aclrtGetDevice(byref(device)) == 0
        return device.value, npu.StandInDevice(), npu.StandInStream(DEVICE)

    current = new_stream()
    npu.StandInSetStream(DEVICE, c_int64(current))
    npu.StandInSetDevice(torch_device)
    assert acl.aclrtSetDevice(acl_device) == 0
    aten_abs(x, out, stream)
    assert state() == (acl_device, torch_device, current)
    with stand_in("throws_after_queueing"), pytest.raises(RuntimeError, match="on fire"):
        aten_abs(x, out, stream)
    assert state() == (acl_device, torch_device, current)
    npu.StandInSetStream(DEVICE, c_int64(0))
    assert out.numpy().tolist() == np.abs(VALUES).tolist()


@pytest.mark.parametrize("own_device", [None, 0, DEVICE])
def test_torch_npu_and_acl_agree_after_a_threads_first_call(x, out, own_device):
    def devices_after_a_call():
        assert own_device is None or acl.aclrtSetDevice(own_device) == 0
        aten_abs(x, out, 0)
        device = c_int()
        assert acl.aclrtGetDevice(byref(device)) == 0
        return device.value, npu.StandInDevice()

    with ThreadPoolExecutor(1) as pool:
        acl_device, torch_device = pool.submit(devices_after_a_call).result()
    assert acl_device == torch_device
    assert own_device in (None, acl_device)
    assert after(0, out) == np.abs(VALUES).tolist()


def test_calls_leak_no_events(standin, x, out):
    with standin.no_leaks():
        aten_abs(x, out, 0)
