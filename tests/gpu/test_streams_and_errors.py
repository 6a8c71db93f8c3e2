"""The runtime's ordering, captures and errors."""

import numpy as np
import pytest
from infini import ops, rt
from support import ordering
from support import runtime_calls as calls
from support.device_ranks import LIBRARIES
from support.runtime_calls import CallError, Resources, call, download, result

pytestmark = pytest.mark.usefixtures("standin")

THREAD_LOCAL = 1


@pytest.fixture
def prefix(device):
    return LIBRARIES[device].runtime_prefix


@pytest.mark.parametrize(
    "scenario",
    [
        ordering.blocking_read,
        ordering.blocking_read_of_another_device,
        ordering.blocking_fill_after_queued_fill,
        ordering.pageable_read,
        ordering.pageable_write_whose_source_is_reused,
        ordering.host_to_host,
    ],
)
def test_a_copy_follows_queued_work(scenario):
    with Resources() as own:
        assert (scenario(own) == 7).all()


@pytest.mark.parametrize(
    "scenario", [ordering.read_after_event, ordering.read_after_event_of_another_device]
)
def test_a_result_depends_on_its_event(standin, prefix, scenario):
    with Resources() as own:
        assert (scenario(own) == 7).all()
        with standin.ignoring(f"{prefix}StreamWaitEvent"):
            assert not (scenario(own) == 7).any()


def test_freeing_waits_for_queued_work(standin, prefix):
    def free_under_queued_work():
        memory = result("Malloc", 8)
        call("MemsetAsync", memory, 7, 8, None)
        call("Free", memory)

    free_under_queued_work()
    call("DeviceSynchronize")
    with standin.ignoring(f"{prefix}DeviceSynchronize"):
        free_under_queued_work()
    with pytest.raises(CallError, match="freed"):
        call("DeviceSynchronize")
    assert "freed" in standin.take_faults()[0]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda _stream, _memory: result("Malloc", 8),
        lambda stream, _memory: call("StreamSynchronize", stream),
        lambda _stream, _memory: call("DeviceSynchronize"),
        lambda _stream, memory: call("MemsetAsync", memory, 1, 8, None),
    ],
    ids=["allocation", "stream wait", "device wait", "null stream"],
)
def test_a_misuse_spoils_the_capture_and_the_stream_goes_on(standin, misuse):
    with standin.no_leaks(), Resources() as own:
        stream, memory = own.stream(), own.zeros(8)
        call("StreamBeginCapture", stream, THREAD_LOCAL)
        with pytest.raises(CallError, match="ErrorStreamCapture"):
            misuse(stream, memory)
        with pytest.raises(CallError, match="ErrorStreamCaptureInvalidated"):
            call("StreamEndCapture", stream, np.zeros(1, np.uintp))
        call("MemsetAsync", memory, 7, 8, stream)
        assert (download(memory, 8) == 7).all()


@pytest.mark.parametrize(
    ("code", "ours"),
    [
        (2, calls.NO_MEMORY),
        (801, calls.NOT_SUPPORTED),
        (1, calls.INVALID_VALUE),
        (999, calls.UNKNOWN),
    ],
)
def test_an_error_keeps_its_kind_and_is_not_blamed_on_a_launch(standin, device, prefix, code, ours):
    x = rt.Tensor.from_dlpack(np.ones(4, np.float32)).to(device)
    with standin.failing(f"{prefix}StreamCreateWithFlags", code), pytest.raises(CallError) as error:
        result("StreamCreate")
    assert error.value.code == ours
    assert f"{prefix}StreamCreateWithFlags failed with {prefix}Error" in str(error.value)
    ops.add(x, x, x)
    assert (x.numpy() == 2).all()


def test_a_failed_launch_names_the_architectures_and_their_setting(standin, device, prefix):
    x = rt.Tensor(4, device=device)
    advice = rf"built for \w+.*, which {device.upper()}_ARCH chooses"
    with standin.failing(f"{prefix}LaunchKernel", 999), pytest.raises(RuntimeError, match=advice):
        ops.add(x, x, x)


@pytest.mark.parametrize("name", ["Malloc", "Memcpy", "LaunchKernel"])
def test_python_raises_what_the_vendor_reports_and_goes_on(standin, device, prefix, name):
    def double():
        x = rt.Tensor.from_dlpack(np.ones(4, np.float32)).to(device)
        ops.add(x, x, x)
        return x.numpy()

    double()
    with (
        standin.no_leaks(),
        standin.failing(prefix + name, 999),
        pytest.raises(RuntimeError, match=f"injected into {prefix}{name}"),
    ):
        double()
    assert (double() == 2).all()
