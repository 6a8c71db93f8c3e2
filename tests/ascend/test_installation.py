"""The backend's library, and processes that load it."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SYSTEM_LIBRARY = re.compile(r"lib(c|m|gcc_s|stdc\+\+|pthread|dl)\.so|ld-linux")
CANN = {"libascendcl.so", "libnnopbase.so", "libopapi.so", "libruntime.so"}

WITHOUT_CANN = """
import numpy as np
from infini import ops, rt

x = np.ones(1, np.float32)
ops.add(x, x, x)
print(x.item(), rt.device_count("ascend"))
rt.Tensor(1, device="ascend")
"""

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

RELAYED_COPY = """
import numpy as np
from infini import rt

source = np.arange(5 << 20, dtype=np.int32)
there = rt.Tensor.from_dlpack(source).to("ascend:1").to("ascend:2")
assert (there.numpy() == source).all()
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def output(*arguments, **environment):
    process = python(*arguments, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def libraries(standin):
    """The copy of the package's libraries that has the backend."""
    return Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])


def test_the_backend_exports_only_its_entry_point(libraries):
    backend = libraries / "infini/libinfini-backend-ascend.so"
    symbols = subprocess.check_output(["nm", "-DP", "--defined-only", backend], text=True)
    assert [line.split()[0] for line in symbols.splitlines()] == ["infini_backend"]


def test_only_the_ascend_libraries_need_cann_and_none_holds_a_path_to_it(libraries):
    needs = {}
    for library in [*libraries.glob("*.so.1"), *libraries.glob("infini/*.so")]:
        headers = subprocess.check_output(["objdump", "-p", library], text=True)
        needs[library.name] = set(re.findall(r"NEEDED +(\S+)", headers))
        if "ascend" in library.name:
            assert re.findall(r"(?:RUNPATH|RPATH) +(\S+)", headers) == ["$ORIGIN:$ORIGIN/.."]
        else:
            assert not needs[library.name] & {*CANN, "libhccl.so"}
    vendor = {name for name in needs["libinfini-backend-ascend.so"] if "infini" not in name}
    assert {name for name in vendor if not SYSTEM_LIBRARY.match(name)} == CANN


def test_without_cann_the_cpu_works_and_ascend_names_the_library(libraries):
    process = python("-c", WITHOUT_CANN, LD_LIBRARY_PATH=str(libraries))
    assert process.stdout == "2.0 0\n"
    assert re.search(
        r"RuntimeError: the ascend backend could not be loaded: "
        r"lib(ascendcl|nnopbase|opapi|runtime)\.so",
        process.stderr,
    )


def test_doctor_gives_the_chip_and_the_evidence(standin):
    report = json.loads(output("-m", "infini", "doctor", "--json", STANDIN_SOC="Ascend910_9362"))
    ascend = next(each for each in report["backends"] if each["name"] == "ascend")
    assert set(ascend["devices"]) == {"Ascend910_9362"}
    assert ascend["details"]["soc"] == "Ascend910_9362"
    assert "stand-in" in ascend["details"]["evidence"]


def test_npu_tensors_run_on_torch_s_current_stream_in_a_process_that_began_acl(standin):
    assert output("-c", BESIDE_TORCH_NPU).split() == ["2.0", "4.0", "4.0"]


def test_devices_without_a_link_copy_through_the_host(standin):
    output("-c", RELAYED_COPY, STANDIN_DEVICES="3")


def test_the_host_cannot_read_the_stand_in_s_memory(standin):
    read = "import ctypes, infini.rt; x = infini.rt.Tensor(1, device='ascend');"
    read += "ctypes.string_at(x.data_ptr(), 4)"
    assert python("-c", read).returncode == -signal.SIGSEGV


def test_a_named_folder_without_cann_stops_the_build(standin, tmp_path):
    options = ["-DWITH_ASCEND=ON", f"-DASCEND_HOME_PATH={tmp_path}"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", *options]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode != 0
    assert str(tmp_path) in process.stderr
    assert "set_env.sh" in process.stderr
