"""The choice of backends, tried on a project whose backends are empty folders."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest depends on it there.

ROOT = Path(__file__).parents[2]


@pytest.fixture
def configure(tmp_path):
    """Runs CMake on the real list of backends; gives the chosen folders and the output."""
    declarations = re.findall(
        r"^infini_(?:platform|extension|add_chosen_backends)\(.*\)$",
        (ROOT / "CMakeLists.txt").read_text(),
        re.MULTILINE,
    )
    heading = [
        "cmake_minimum_required(VERSION 3.22)",
        "project(Choice LANGUAGES NONE)",
        "include(${INFINI_SOURCE}/cmake/backends.cmake)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(heading + declarations))

    def run_cmake(*options, devices=(), env=None):
        for folder in ("cpu", "cuda", "ascend", "cambricon"):
            (tmp_path / "src/backends" / folder).mkdir(parents=True)
            (tmp_path / "src/backends" / folder / "CMakeLists.txt").touch()
        (tmp_path / "dev").mkdir()
        for device in devices:
            (tmp_path / "dev" / device).touch()
        definitions = [f"INFINI_SOURCE={ROOT}", f"INFINI_DEVICE_ROOT={tmp_path}", *options]
        result = subprocess.run(
            ["cmake", "-S", tmp_path, "-B", tmp_path / "build", *(f"-D{d}" for d in definitions)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, **(env or {})},
        )
        built = {path.name for path in tmp_path.glob("build/src/backends/*")}
        return built if result.returncode == 0 else None, result.stdout

    return run_cmake


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {"cpu"}),
        (["WITH_CPU=ON"], {"cpu"}),
        (["WITH_CPU=OFF", "WITH_ASCEND=ON"], {"cpu", "ascend"}),
        (["WITH_METAX=ON", "WITH_MCCL=ON", "WITH_CAMBRICON=ON"], {"cpu", "cuda", "cambricon"}),
    ],
)
def test_options_add_backends_to_the_cpu(configure, options, expected):
    built, _ = configure(*options, devices=["nvidia0"])
    assert built == expected


@pytest.mark.parametrize(
    ("device_file", "platform", "folder"),
    [
        ("nvidia3", "NVIDIA", "cuda"),
        ("iluvatar0", "ILUVATAR", "cuda"),
        ("mxcd", "METAX", "cuda"),
        ("mtgpu.0", "MOORE", "cuda"),
        ("mkfd", "HYGON", "cuda"),
        ("cambricon_dev0", "CAMBRICON", "cambricon"),
        ("davinci12", "ASCEND", "ascend"),
    ],
)
def test_a_platform_is_detected_by_its_device_files(configure, device_file, platform, folder):
    built, output = configure("AUTO_DETECT_DEVICES=ON", devices=[device_file])
    assert built == {"cpu", folder}
    assert re.findall(r"Detected (\w+)", output) == [platform]


def test_a_driver_without_a_device_is_not_detected(configure):
    built, _ = configure("AUTO_DETECT_DEVICES=ON", devices=["nvidiactl", "davinci_manager"])
    assert built == {"cpu"}


@pytest.mark.parametrize(
    ("options", "env"),
    [
        (["INFINI_RT_ROOT=/opt/rt"], {}),
        (["INFINI_RT_SOURCE_DIR=/opt/rt"], {}),
        ([], {"INFINI_RT_ROOT": "/opt/rt"}),
    ],
)
def test_a_separate_runtime_is_accepted_with_a_notice(configure, options, env):
    built, output = configure(*options, env=env)
    assert built == {"cpu"}
    assert "The runtime is built in" in output


def test_the_build_group_covers_the_build_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["build-system"]["requires"]) <= set(project["dependency-groups"]["build"])
