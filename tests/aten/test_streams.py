"""Calls run on the caller's stream of a real device. tests/cpp/aten_streams has the stand-in."""

import infini.ops
import pytest
import torch
from support import missing
from support.coverage import ATEN_SLOT
from support.platforms import TORCH_DEVICE_TYPES, aten_platforms


@pytest.fixture
def vendor(device):
    """PyTorch's module for the device, such as `torch.cuda`."""
    if device == "cpu":
        pytest.skip("needs an accelerator")
    module = getattr(torch, TORCH_DEVICE_TYPES[device], None)
    if module is None or not module.is_available():
        pytest.skip(f"PyTorch has no {device} device")
    return module


@pytest.fixture
def last_device(device, vendor):
    """Not the current one, where there are several."""
    return torch.device(TORCH_DEVICE_TYPES[device], vendor.device_count() - 1)


@pytest.fixture(params=[0, ATEN_SLOT])
def slot(request, device, vendor):
    if request.param == ATEN_SLOT and device not in aten_platforms():
        missing(f"needs the ATen backend on {device}")
    return request.param


def handle_of(stream):
    return getattr(stream, f"{stream.device.type}_stream")


def delay(stream, vendor):
    """Queues far more work than the host needs time for a few calls."""
    with vendor.stream(stream):
        square = torch.zeros(8192, 8192, device=stream.device)
        for _ in range(100):
            square @ square


@pytest.mark.parametrize("null", [False, True])
def test_a_call_waits_its_turn_on_the_callers_stream(vendor, last_device, null, slot):
    stream = vendor.default_stream(last_device) if null else vendor.Stream(last_device)
    handle = 0 if null else handle_of(stream)
    x = torch.tensor([-1.0, 2.0], device=last_device)
    out = torch.empty_like(x)
    # Loading a kernel on its first use may wait for the whole device.
    infini.ops.mul(x, x, out, stream=handle, implementation_index=slot)
    vendor.synchronize(last_device)
    out.fill_(7)
    vendor.synchronize(last_device)

    delay(stream, vendor)
    # A call that ignored its stream would run on this one, at once.
    with vendor.stream(vendor.Stream(last_device)):
        infini.ops.mul(x, x, out, stream=handle, implementation_index=slot)
        assert out.tolist() == [7, 7]
    assert not stream.query()
    stream.synchronize()
    assert out.tolist() == [1, 4]


def test_an_omitted_stream_is_pytorchs_current_one(vendor, last_device, slot):
    x, out = (torch.zeros(2, device=last_device) for _ in range(2))
    infini.ops.mul(x, x, out, implementation_index=slot)
    vendor.synchronize(last_device)
    stream = vendor.Stream(last_device)
    delay(stream, vendor)
    with vendor.stream(stream):
        x.fill_(3)
        infini.ops.mul(x, x, out, implementation_index=slot)
        assert out.tolist() == [9, 9]


def test_the_current_stream_and_device_are_restored(vendor, last_device):
    def state():
        return vendor.current_device(), vendor.current_stream(), vendor.current_stream(last_device)

    stream = vendor.Stream(last_device)
    x = torch.ones(2, device=last_device)
    with vendor.stream(vendor.Stream()):
        before = state()
        infini.ops.abs(x, x, stream=handle_of(stream), implementation_index=8)
        assert state() == before
        with pytest.raises((NotImplementedError, TypeError), match="bitwise_not"):
            infini.ops.bitwise_not(x, x, stream=handle_of(stream))
        assert state() == before
    stream.synchronize()
