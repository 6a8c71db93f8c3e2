"""Ascend's ATen adapter: built against real torch_npu wheels, and run on a stand-in."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from infini import _core

ROOT = Path(__file__).parents[2]
PROJECT = Path(__file__).with_name("aten_adapter")
BUILD = ROOT / "build/ascend/aten"
PREFIX = Path(_core.__file__).parent
TORCH = Path(importlib.util.find_spec("torch").origin).parent
ADAPTER = "libinfini-torch-ascend.so"
# `make test-ascend` unpacks these. torch_npu's headers compile only with their own PyTorch's.
WHEELS = ROOT / "build/torch_npu"
TORCH_2_10 = ROOT / "build/torch/2.10.0/torch"

pytestmark = pytest.mark.usefixtures("standin")


def run(*command, succeeds=True, **environment):
    result = subprocess.run(
        command,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    assert (result.returncode == 0) == succeeds, result.stdout
    return result.stdout


def configure(build, packages, torch=TORCH_2_10, *, ascend="ON", python=sys.executable, **options):
    settings = {
        "WITH_ASCEND": ascend,
        "INFINI_PREFIX": PREFIX,
        "INFINI_VERSION": importlib.metadata.version("infini-stack"),
        "TORCH_LIBRARIES": TORCH / "lib",
        "torch_folder": torch,
        "torch_python": python,
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    command = ["cmake", "-GNinja", "-S", PROJECT, "-B", build, *definitions]
    return " ".join(run(*command, PYTHONPATH=packages, **options).split())


def symbols(library, kind):
    return set(run("nm", "-DCj", f"--{kind}-only", library).splitlines())


def test_it_links_against_the_real_torch_npu():
    build, packages = BUILD / "real", WHEELS / "2.10.0.post4"
    configure(build, packages)
    run("cmake", "--build", build)

    needed = {name for name in symbols(build / ADAPTER, "undefined") if "_npu::" in name}
    assert needed <= symbols(packages / "torch_npu/lib/libtorch_npu.so", "defined")
    assert {name.partition("(")[0] for name in needed} >= {
        "at_npu::native::from_blob",
        "c10_npu::getStreamFromExternal",
        "c10_npu::getDefaultNPUStream",
        "c10_npu::NPUStream::stream",
        "c10_npu::impl::NPUGuardImpl::exchangeStream",
    }
    exported = symbols(build / ADAPTER, "defined")
    assert {name for name in exported if name.startswith("infini")} == {"infini_backend"}
    assert "[libtorch_npu.so]" in run("readelf", "--dynamic", build / ADAPTER)


def test_a_torch_npu_without_external_streams_stops_the_configuration(tmp_path):
    message = configure(tmp_path, WHEELS / "2.10.0.post2", succeeds=False)
    assert "needs c10_npu::getStreamFromExternal" in message
    assert "2.10.0.post4" in message


def test_headers_that_do_not_compile_are_another_error(tmp_path):
    message = configure(tmp_path, WHEELS / "2.10.0.post4", tmp_path / "empty", succeeds=False)
    assert "do not compile with PyTorch" in message
    assert "getStreamFromExternal" not in message


def test_torch_npu_is_looked_for_only_with_ascend(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\n: > "$0.asked"\n')
    python.chmod(0o755)
    configure(tmp_path / "build", tmp_path, ascend="OFF", python=python)
    assert not (tmp_path / "python.asked").exists()
    output = configure(tmp_path / "build", tmp_path, python=python)
    assert "The ATen slot will not serve ascend" in output
    assert (tmp_path / "python.asked").exists()


def test_it_runs_on_the_stand_in(standin, tmp_path):
    packages, build = BUILD / "packages", BUILD / "stand-in"
    source = ROOT / "tests/standins/torch_npu"
    settings = [f"-DTORCH_FOLDER={TORCH}", f"-DCANN_ROOT={standin.folder.parent}"]
    run("cmake", "-GNinja", "-S", source, "-B", packages, *settings)
    run("cmake", "--build", packages)
    configure(build, packages, TORCH)
    run("cmake", "--build", build)

    # A copy, or the conformance suite would find an ATen slot that has only three operators.
    libraries = shutil.copytree(ROOT / "build/ascend/lib", tmp_path / "lib")
    shutil.copy(build / ADAPTER, libraries / "infini")
    folders = [libraries, standin.folder, packages / "torch_npu/lib"]
    checks = [PROJECT / "checks.py", f"--standin={standin.folder}", "--devices", "ascend"]
    path = os.pathsep.join(map(str, folders))
    run(sys.executable, "-m", "pytest", *checks, LD_LIBRARY_PATH=path, INFINI_OPS_TRACE_CALLS=1)
