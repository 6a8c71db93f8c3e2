"""How the AscendC kernels are built, with a stand-in for CANN's ascendc.cmake."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import infini.rt
import pytest

ROOT = Path(__file__).parents[2]
CUSTOM = "src/backends/ascend/custom"
ARCHIVE = "build_ascend_custom/lib/libno_workspace_kernel.a"
KERNELS = {
    name
    for source in (ROOT / CUSTOM / "kernels").glob("*.cpp")
    for name in re.findall(r"__aicore__ void (infini_\w+)", source.read_text())
}


@pytest.fixture
def run(standin):
    """Runs a command beside the stand-in CANN, with Ninja as CMake's default generator."""
    base = {name: value for name, value in os.environ.items() if not name.startswith("SOC_")}
    base |= {"ASCEND_HOME_PATH": str(standin.folder.parent), "CMAKE_GENERATOR": "Ninja"}

    def run_command(*command, succeeds=True, **environment):
        result = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=base | {name: str(value) for name, value in environment.items()},
        )
        assert (result.returncode == 0) == succeeds, result.stdout
        return " ".join(result.stdout.split())

    return run_command


def copy_checkout(folder):
    for name in ("cmake", "include", "python", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("CMakeLists.txt", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def hidden(tmp_path):
    return copy_checkout(tmp_path / ".worktrees" / "checkout")


def configure(run, source, build, *options, **keywords):
    definitions = [f"-D{option}" for option in ("WITH_ASCEND=ON", *options)]
    return run("cmake", "-S", source, "-B", build, *definitions, **keywords)


def defined_symbols(run, binary, *options):
    return set(run("nm", "--defined-only", "--format=just-symbols", *options, binary).split())


def test_build_sh_by_hand_from_a_hidden_folder_with_a_space(run, tmp_path):
    checkout = copy_checkout(tmp_path / ".worktrees" / "my checkout")
    (tmp_path / ".temporary").mkdir()
    output = run(checkout / CUSTOM / "build.sh", TMPDIR=tmp_path / ".temporary")
    assert defined_symbols(run, checkout / "build" / ARCHIVE) >= KERNELS
    headers = {path.name for path in (checkout / "build/build_ascend_custom/include").iterdir()}
    assert headers == {f"aclrtlaunch_{kernel}.h" for kernel in KERNELS}
    assert not Path(re.search(r"/\S*infini-ascendc-\w+", output)[0]).exists()
    assert (checkout / "CMakeLists.txt").exists()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("-DSOC_VERSION=Ascend310P3", "for 910B and 910C chips, not Ascend310P3"),
        ("-DASCEND_HOME_PATH=/nowhere", "CANN is not in /nowhere"),
        ("--verbose", "unknown argument '--verbose'"),
    ],
)
def test_build_sh_says_why_it_stops(run, tmp_path, argument, message):
    output = run(ROOT / CUSTOM / "build.sh", "--output", tmp_path / "out", argument, succeeds=False)
    assert message in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("folder", "generator", "fault"),
    [("plain", "Ninja", "link.txt"), (".hidden", "Unix Makefiles", "found no kernel objects")],
)
def test_without_build_sh_the_path_faults_bite(run, tmp_path, folder, generator, fault):
    source, build = tmp_path / folder, tmp_path / "build"
    source.symlink_to(ROOT)
    definitions = [f"-DMAIN_SRC_DIR={source}", "-DSOC_VERSION=Ascend910B4"]
    run("cmake", "-G", generator, "-S", source / CUSTOM / "kernels", "-B", build, *definitions)
    assert fault in run("cmake", "--build", build, succeeds=False)


def test_ninja_rebuilds_the_archive_when_a_kernel_or_the_chip_changes(run, hidden):
    build = hidden / "build"

    def rebuilds():
        return "Built " in run("cmake", "--build", build, "--target", "infini-ascend-kernels")

    assert "AscendC kernels: Ascend910B4" in configure(run, hidden, build)
    assert rebuilds()
    assert not rebuilds()

    with (hidden / CUSTOM / "kernels/tiles.h").open("a") as header:
        header.write('extern "C" __attribute__((weak)) void added_later() {}\n')
    assert rebuilds()
    assert "added_later" in defined_symbols(run, build / ARCHIVE)

    configure(run, hidden, build, "SOC_VERSION=Ascend910_9362")
    assert rebuilds()
    assert b"ascend910_9362" in (build / ARCHIVE).read_bytes()

    rules = (build / "build.ninja").read_text()
    links = re.findall(r"^build (\S+): \w+_LINKER(.*(?:\n .*)*)", rules, re.M)
    [(library, rule)] = [link for link in links if "no_workspace_kernel" in link[1]]
    assert library.endswith("libinfini-backend-ascend.so")
    assert ARCHIVE in rule.splitlines()[0], "a new archive must relink the backend"
    assert re.search(rf"--whole-archive +\S*{ARCHIVE} +-Wl,--no-whole-archive", rule)


@pytest.mark.parametrize(
    "target",
    ["infini-ascend-kernels", pytest.param("infini-backend-ascend", marks=pytest.mark.full)],
)
def test_pip_builds_them_in_its_temporary_folder(run, hidden, tmp_path, target):
    settings = [
        f"build.targets={target}",
        "install.components=nothing",
        "cmake.define.AUTO_DETECT_BACKENDS=OFF",
        "cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0",
        "cmake.define.GENERATE_PYTHON_BINDINGS=OFF",
        "cmake.define.WITH_ASCEND=ON",
    ]
    pip = [sys.executable, "-m", "pip", "wheel", "-v", "--no-build-isolation", "--no-deps"]
    options = [f"-C{setting}" for setting in settings]
    output = run(*pip, "-w", tmp_path, *options, hidden, SOC_VERSION="Ascend910B3")
    assert "AscendC kernels: Ascend910B3" in output
    assert not Path(re.search(rf"Built (\S+)/{ARCHIVE}", output)[1]).exists()
    assert not (hidden / "build").exists()


def test_they_switch_off(run, tmp_path):
    def builds_them():
        return "no_workspace_kernel" in (tmp_path / "build.ninja").read_text()

    for chip in ("Ascend310P3", "Ascend910B", "Ascend950PR_9579"):
        output = configure(run, ROOT, tmp_path, f"SOC_VERSION={chip}")
        assert f"not {chip}. They are switched off" in output
        assert not builds_them()

    unknown_chip = {"STANDIN_SOC": "Ascend910"}
    output = configure(run, ROOT, tmp_path, "SOC_VERSION=", succeeds=False, **unknown_chip)
    assert "BUILD_ASCEND_CUSTOM=OFF" in output
    configure(run, ROOT, tmp_path, "BUILD_ASCEND_CUSTOM=OFF", **unknown_chip)
    assert not builds_them()
    configure(run, ROOT, tmp_path, "BUILD_ASCEND_CUSTOM=ON", "SOC_VERSION=ascend910b2c")
    assert builds_them()


def test_a_cann_without_ascendc_is_named(run, standin, tmp_path):
    cann = tmp_path / "cann"
    cann.mkdir()
    for part in ("include", "lib64"):
        (cann / part).symlink_to(standin.folder.parent / part)
    output = configure(run, ROOT, tmp_path / "build", succeeds=False, ASCEND_HOME_PATH=cann)
    assert "has no ascendc.cmake" in output


def test_the_backend_holds_the_kernels_and_exports_none(run):
    assert infini.rt.device_count("ascend")
    [backend] = set(re.findall(r"/.*backend-ascend\.so", Path("/proc/self/maps").read_text()))
    assert defined_symbols(run, backend) >= KERNELS
    assert defined_symbols(run, backend, "--dynamic") == {"infini_backend"}
