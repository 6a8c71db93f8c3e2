"""The backend's library, and processes that load it."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.device_ranks import LIBRARIES
from support.sdks import python, python_output

ROOT = Path(__file__).parents[2]
SYSTEM_LIBRARY = re.compile(r"lib(c|m|gcc_s|stdc\+\+|pthread|dl)\.so|ld-linux")

WITHOUT_THE_SDK = """
import sys
import numpy as np
from infini import ops, rt

x = np.ones(1, np.float32)
ops.add(x, x, x)
print(x.item(), rt.device_count(sys.argv[1]))
rt.Tensor(1, device=sys.argv[1])
"""

RELAYED_COPY = """
import sys
import numpy as np
from infini import rt

source = np.arange(5 << 20, dtype=np.int32)
there = rt.Tensor.from_dlpack(source).to(sys.argv[1] + ":1").to(sys.argv[1] + ":2")
assert (there.numpy() == source).all()
"""


@pytest.fixture
def libraries(standin):
    """The copy of the package's libraries that has the backend."""
    return Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])


def test_the_backend_exports_only_its_entry_point(libraries, device):
    backend = libraries / f"infini/libinfini-backend-{device}.so"
    symbols = subprocess.check_output(["nm", "-DP", "--defined-only", backend], text=True)
    assert [line.split()[0] for line in symbols.splitlines()] == ["infini_backend"]


def test_only_its_libraries_need_the_sdk_and_none_holds_a_path_to_it(libraries, sdk, device):
    needs = {}
    for library in [*libraries.glob("*.so.1"), *libraries.glob("infini/*.so")]:
        headers = subprocess.check_output(["objdump", "-p", library], text=True)
        needs[library.name] = set(re.findall(r"NEEDED +(\S+)", headers))
        if device in library.name:
            assert re.findall(r"(?:RUNPATH|RPATH) +(\S+)", headers) == ["$ORIGIN:$ORIGIN/.."]
        else:
            assert not needs[library.name] & {*sdk.libraries, LIBRARIES[device].file}
    vendor = {name for name in needs[f"libinfini-backend-{device}.so"] if "infini" not in name}
    assert {name for name in vendor if not SYSTEM_LIBRARY.match(name)} == sdk.libraries


def test_without_the_sdk_the_cpu_works_and_the_device_names_the_library(libraries, sdk, device):
    process = python("-c", WITHOUT_THE_SDK, device, LD_LIBRARY_PATH=str(libraries))
    assert process.stdout == "2.0 0\n"
    message = f"RuntimeError: the {device} backend could not be loaded: "
    assert any(message + library in process.stderr for library in sdk.libraries)


def test_devices_without_a_link_copy_through_the_host(standin, device):
    python_output("-c", RELAYED_COPY, device, STANDIN_DEVICES="3")


def test_the_host_cannot_read_the_stand_in_s_memory(standin, device):
    read = f"import ctypes, infini.rt; x = infini.rt.Tensor(1, device='{device}');"
    read += "ctypes.string_at(x.data_ptr(), 4)"
    assert python("-c", read).returncode == -signal.SIGSEGV


def test_a_named_folder_without_the_sdk_stops_the_build(sdk, device, tmp_path):
    options = [f"-DWITH_{device.upper()}=ON", f"-D{sdk.root_setting}={tmp_path}"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", *options]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode != 0
    assert str(tmp_path) in process.stderr
    assert sdk.advice in process.stderr
