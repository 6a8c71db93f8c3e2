"""A backend that cannot be loaded gives its reason, and breaks nothing else."""

import json
import os
import shutil
import sys

import pytest

PROBE = """
import json, sys
import numpy as np
import infini.ops, infini.rt

def outcome(device):
    try:
        x = infini.rt.Tensor.from_dlpack(np.ones(1, np.float32)).to(device)
        infini.ops.add(x, x, x)
        return np.from_dlpack(x).item()
    except (RuntimeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"

print(json.dumps([outcome(device) for device in sys.argv[1:]]))
"""
OLD_BACKEND = 'struct { const char* version; void* initialize; } infini_backend = {"0.0.0", 0};'


@pytest.fixture
def backends(prefix, tmp_path):
    """The backends' folder in a copy of the installed libraries."""
    return shutil.copytree(prefix / "lib", tmp_path / "lib") / "infini"


@pytest.fixture
def outcomes(run, backends):
    def probe(*devices):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(backends.parent)}
        return json.loads(run(sys.executable, "-c", PROBE, *devices, env=environment))

    return probe


def test_broken_accelerator_backends_leave_the_cpu_working(run, backends, outcomes):
    def build(name, source, *flags):
        run("cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", backends / name, input=source)

    (backends / "libinfini-backend-nvidia.so").write_text("not a library")
    build("libinfini-backend-ascend.so", OLD_BACKEND)
    build("libinfini-backend-metax.so", "int other;")
    build("libvendor.so", "int vendor;")
    needs_vendor = "extern int vendor; int* use = &vendor;"
    build("libinfini-backend-cambricon.so", needs_vendor, f"-L{backends}", "-lvendor")
    (backends / "libvendor.so").unlink()
    (backends / "libinfini-backend-moore.so").unlink(missing_ok=True)

    damaged, old, foreign, lacking, absent, cpu = outcomes(
        "nvidia", "ascend", "metax", "cambricon", "moore", "cpu"
    )
    assert damaged.startswith("RuntimeError: the nvidia backend could not be loaded")
    assert "libinfini-backend-nvidia.so" in damaged
    assert "is of version 0.0.0, but the runtime is" in old
    assert "no infini_backend entry point" in foreign
    assert "libvendor.so: cannot open shared object file" in lacking
    assert absent.startswith("ValueError: device moore is not built in")
    assert cpu == 2


def test_missing_cpu_kernels_are_named(backends, outcomes):
    for library in backends.glob("libinfini-cpu-*.so"):
        library.unlink()
    (cpu,) = outcomes("cpu")
    assert "the cpu backend could not be loaded" in cpu
    assert "libinfini-cpu-" in cpu
