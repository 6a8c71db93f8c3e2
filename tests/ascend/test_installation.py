"""Processes that load the backend. tests/sdk_backends checks its library."""

import json

from support.sdks import python_output

# A `torch.npu` that has only streams, over tensors that really are of device type `npu`.
BESIDE_TORCH_NPU = """
import ctypes, types
import numpy as np, torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

acl, stream = ctypes.CDLL("libascendcl.so"), ctypes.c_void_p()
assert acl.aclInit(None) == acl.aclrtSetDevice(1) == 0
assert acl.aclrtCreateStream(ctypes.byref(stream)) == 0
_setup_privateuseone_for_python_backend("npu")
torch.npu.current_stream = {1: types.SimpleNamespace(npu_stream=stream.value)}.get

import infini.torch
from infini import ops, rt

ours = rt.Tensor.from_dlpack(np.ones(1, np.float32)).to("ascend:1")
x = torch.from_dlpack(ours.__dlpack__())
assert str(x.device) == "npu:1"

def after_its_stream():
    value = ctypes.c_float()
    assert acl.aclrtSynchronizeStream(stream) == 0
    address, size = ctypes.c_void_p(x.data_ptr()), ctypes.c_size_t(4)
    assert acl.aclrtMemcpy(ctypes.byref(value), size, address, size, 2) == 0
    return value.value

ops.add(x, x, x)
print(after_its_stream())
torch.ops.infini.add(x, x, x)
print(after_its_stream())
ops.add(x, x, x, stream=0)
print(after_its_stream())
"""


def test_doctor_gives_the_chip_and_the_evidence(standin):
    report = json.loads(
        python_output("-m", "infini", "doctor", "--json", STANDIN_SOC="Ascend910_9362")
    )
    ascend = next(each for each in report["backends"] if each["name"] == "ascend")
    assert set(ascend["devices"]) == {"Ascend910_9362"}
    assert ascend["details"]["soc"] == "Ascend910_9362"
    assert "stand-in" in ascend["details"]["evidence"]


def test_npu_tensors_run_on_torch_s_current_stream_in_a_process_that_began_acl(standin):
    assert python_output("-c", BESIDE_TORCH_NPU).split() == ["2.0", "4.0", "4.0"]
