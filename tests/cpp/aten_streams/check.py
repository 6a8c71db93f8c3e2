"""The ATen slot on devices that are not there: check.py CURRENT_STREAMS_LIBRARY ADAPTER...

Each platform's runtime is a copy of the CPU's. PyTorch's `abs` for it queues its work on what is
then PyTorch's current stream, and nothing runs until that stream is synchronised.
"""

import collections
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import types
import warnings
from pathlib import Path

import infini
import numpy as np
import pytest

DEVICE, STREAM, CUDA_STREAM_LEGACY = 1, 0x7000, 1
# The current device, and the current stream of each of two.
BEFORE = [0, 0x1000, 0x2000]


def run_in_a_copy_of_the_installation(streams, adapters):
    with tempfile.TemporaryDirectory() as folder:
        libraries = shutil.copytree(
            Path(infini._core.__file__).with_name("lib"), Path(folder, "lib")
        )
        backends = libraries / "infini"
        platforms = [Path(adapter).stem.rpartition("-")[2] for adapter in adapters]
        for adapter in adapters:
            shutil.copy(adapter, backends)
        (backends / "libinfini-torch-metax.so").unlink(missing_ok=True)
        for platform in [*platforms, "metax"]:
            cpu = backends / "libinfini-backend-cpu.so"
            shutil.copy(cpu, backends / f"libinfini-backend-{platform}.so")
        command = [sys.executable, __file__, "--inside", streams, *platforms]
        return subprocess.call(command, env=os.environ | {"LD_LIBRARY_PATH": str(libraries)})


def floats(tensor):
    return np.ctypeslib.as_array((ctypes.c_float * 2).from_address(tensor.data_ptr()))


class StandIn:
    def __init__(self, streams):
        import torch

        library = ctypes.CDLL(streams)
        library.Install()
        self.current = (ctypes.c_int64 * 3).in_dll(library, "current")
        self.current[:] = BEFORE
        self.queues = collections.defaultdict(list)
        self.fails = False
        self.kernels = torch.library.Library("aten", "IMPL")
        warnings.simplefilter("ignore")  # Of overriding CUDA's kernels.
        for key in ("CUDA", "PrivateUse1"):
            self.kernels.impl("abs.out", self.abs, key, allow_override=True)
            self.kernels.impl(
                "empty.memory_format", lambda size, **_: torch.empty(size), key, allow_override=True
            )

    def abs(self, x, *, out):
        if self.fails:
            raise RuntimeError("the device is on fire")
        device = self.current[0]
        assert x.device.index == out.device.index == device
        self.queues[device, self.current[1 + device]].append((floats(x), floats(out)))
        return out

    def synchronize(self, device, stream):
        for x, out in self.queues.pop((device, stream), []):
            np.abs(x, out=out)


class Operand:
    """Host memory that claims to be on a device."""

    shape, dtype = (2,), "float32"

    def __init__(self, platform, *values):
        self.values = np.array(values, np.float32)
        self.device = types.SimpleNamespace(type=platform, index=DEVICE)

    def data_ptr(self):
        return self.values.ctypes.data

    def stride(self):
        return (1,)


def operands(platform):
    return Operand(platform, -1, 2), Operand(platform, 7, 7)


def check_adapter(stand_in, platform):
    assert 8 in infini.ops.Add.active_implementation_indices(platform)
    streams = {STREAM: STREAM, 0: 0} | ({CUDA_STREAM_LEGACY: 0} if platform == "nvidia" else {})
    for given, meant in streams.items():
        x, out = operands(platform)
        infini.ops.abs(x, out, stream=given, implementation_index=8)
        assert list(stand_in.current) == BEFORE
        assert floats(out).tolist() == [7, 7]
        stand_in.synchronize(DEVICE, meant)
        assert floats(out).tolist() == [1, 2]

    stand_in.fails = True
    with pytest.raises(RuntimeError, match=r"^abs: .*on fire"):
        infini.ops.abs(x, out, stream=STREAM, implementation_index=8)
    stand_in.fails = False
    assert list(stand_in.current) == BEFORE


def check_without_an_adapter(platform):
    x, out = operands(platform)
    assert 8 not in infini.ops.Add.active_implementation_indices(platform)
    with pytest.raises(ValueError, match=f"without a stream adapter for {platform}"):
        infini.ops.add(x, x, out, implementation_index=8)


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        sys.exit(run_in_a_copy_of_the_installation(sys.argv[1], sys.argv[2:]))
    stand_in = StandIn(sys.argv[2])
    for name in sys.argv[3:]:
        print(name, flush=True)
        check_adapter(stand_in, name)
    check_without_an_adapter("metax")
