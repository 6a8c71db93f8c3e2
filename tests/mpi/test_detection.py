"""Auto-detection, on a project that has the real detector and builds nothing."""

import re
import shutil
import subprocess
from pathlib import Path

from support import require_system_package

ROOT = Path(__file__).parents[2]
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(Detection LANGUAGES C)
include("{ROOT}/cmake/backends.cmake")
infini_platform(NVIDIA cuda /dev/nvidia0)
infini_extension(OMPI mpi)
infini_extension(MPICH mpi)
"""


def test_only_a_working_mpi_that_was_not_turned_off_is_detected(tmp_path):
    require_system_package(shutil.which("mpicc.openmpi"), "libopenmpi-dev")
    require_system_package(shutil.which("mpicc.mpich"), "libmpich-dev")
    shutil.copytree(ROOT / "src/backends/mpi", tmp_path / "src/backends/mpi")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "src/backends/cuda").mkdir()
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/nvidia0").touch()
    headless = tmp_path / "mpicc"
    headless.write_text("#!/bin/sh\necho cc -I/absent -lmpich\n")
    headless.chmod(0o755)

    def detected(*definitions):
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build"]
        output = subprocess.check_output([*command, *(f"-D{d}" for d in definitions)], text=True)
        return re.findall(r"Detected (\w+)", output)

    everything = ["AUTO_DETECT_BACKENDS=ON", "AUTO_DETECT_DEVICES=ON"]
    assert detected(*everything, f"INFINI_DEVICE_ROOT={tmp_path}") == ["NVIDIA", "OMPI", "MPICH"]
    assert detected("WITH_NVIDIA=OFF", "WITH_OMPI=OFF") == ["MPICH"]
    for wrapper in (headless, "mpicc.openmpi", tmp_path / "absent"):
        assert detected(f"MPICH_COMPILER={wrapper}") == []
