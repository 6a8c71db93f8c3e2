"""How the build finds Neuware, on a project that has only this backend and compiles nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(OnlyCambricon LANGUAGES NONE)
set(PROJECT_SOURCE_DIR "${INFINI_SOURCE}")
include("${INFINI_SOURCE}/cmake/backends.cmake")
function(infini_add_vendor_loadable name)
  message(STATUS "Building ${name}")
  add_library(infini-${name} INTERFACE)
endfunction()
foreach(command target_sources target_compile_definitions
    target_include_directories target_link_libraries)
  function(${command})
  endfunction()
endforeach()
infini_platform(CAMBRICON cambricon /dev/cambricon_dev*)
add_subdirectory("${INFINI_SOURCE}/src/backends/cambricon" cambricon)
"""


@pytest.fixture
def neuware(tmp_path):
    root = tmp_path / "my neuware"
    for folder, pattern in (("include", "{}.h"), ("lib64", "lib{}.so")):
        (root / folder).mkdir(parents=True)
        for name in ("cnrt", "cnnl", "cncl"):
            (root / folder / pattern.format(name)).touch()
    return root


@pytest.fixture
def configure(tmp_path, neuware):
    """Gives CMake's status, and its output on one line."""
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)

    def run_cmake(*options, home=neuware):
        options = [f"-D{option}" for option in (f"INFINI_SOURCE={ROOT}", *options)]
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options]
        environment = os.environ | {"NEUWARE_HOME": str(home)}
        process = subprocess.run(command, capture_output=True, text=True, env=environment)
        return process.returncode, " ".join((process.stdout + process.stderr).split())

    return run_cmake


@pytest.mark.parametrize(
    ("option", "installed", "built"), [("", True, True), ("", False, False), ("OFF", True, False)]
)
def test_a_device_and_cncl_are_detected(configure, neuware, tmp_path, option, installed, built):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/cambricon_dev0").touch()
    if not installed:
        (neuware / "lib64/libcncl.so").unlink()
    detection = ["AUTO_DETECT_DEVICES=ON", "AUTO_DETECT_BACKENDS=ON"]
    status, output = configure(*detection, f"INFINI_DEVICE_ROOT={tmp_path}", f"WITH_CNCL={option}")
    assert status == 0, output
    assert "Building backend-cambricon" in output
    assert ("Building cambricon-cncl" in output) == built


@pytest.mark.parametrize(
    ("missing", "option", "package"),
    [
        ("include/cnrt.h", "WITH_CAMBRICON", "CNRT"),
        ("lib64/libcnnl.so", "WITH_CAMBRICON", "CNNL"),
        ("include/cncl.h", "WITH_CNCL", "CNCL"),
    ],
)
def test_a_missing_part_is_named(configure, neuware, missing, option, package):
    (neuware / missing).unlink()
    status, output = configure("WITH_CAMBRICON=ON", "WITH_CNCL=ON")
    assert status != 0
    for part in (f"{option} is on, which needs {package}", missing, str(neuware), f"{option}=OFF"):
        assert part in output


@pytest.mark.parametrize("major", [1, 2, 10])
def test_an_old_cnnl_is_refused(configure, neuware, major):
    (neuware / "include/cnnl.h").write_text(f"#define CNNL_MAJOR {major}\n#define CNNL_MINOR 1\n")
    status, output = configure("WITH_CAMBRICON=ON")
    assert (status != 0) == ("needs CNNL 2 or later" in output) == (major == 1)


def test_cncl_needs_the_platform(configure):
    status, output = configure("WITH_CNCL=ON")
    assert status != 0
    assert "needs WITH_CAMBRICON=ON" in output


def test_a_wrong_root_is_forgotten_and_a_right_one_is_kept(configure, neuware, tmp_path):
    assert configure("WITH_CAMBRICON=ON", home=tmp_path)[0] != 0
    for home in (neuware, ""):
        assert f"Neuware: {neuware} " in configure(home=home)[1]


def test_the_option_beats_the_environment(configure, neuware, tmp_path):
    other = shutil.copytree(neuware, tmp_path / "other")
    assert f"Neuware: {other} " in configure("WITH_CAMBRICON=ON", f"NEUWARE_HOME={other}")[1]


@pytest.mark.parametrize(("forms", "second"), [(["", "_v2"], False), (["_v2"], True)])
def test_the_header_decides_the_form_of_a_query(configure, neuware, forms, second):
    lines = [f"cnnlGetIndexCopyWorkspaceSize{form}(cnnlHandle_t handle,\n" for form in forms]
    (neuware / "include/cnnl.h").write_text("".join(lines))
    status, output = configure("WITH_CAMBRICON=ON")
    assert (status, "has only cnnlGetIndexCopyWorkspaceSize_v2" in output) == (0, second)
