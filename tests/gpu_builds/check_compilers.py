"""The GPU backend under nvcc, hipcc and clang, with the flags that its own CMake gives them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from infini import _core
from support.gpu_builds import REAL_COMPILERS, ROOT, Build, output_of, write

BUILDS = ROOT / "build/gpu_builds"
KERNELS = sorted(path.name for path in ROOT.glob("src/backends/cuda/kernels/*.cu"))
BACKEND = "libinfini-backend-nvidia.so"
TRANSPORT = "libinfini-nvidia-ccl.so"


def configured(vendor, **options):
    return Build(BUILDS / vendor).configure(
        **REAL_COMPILERS[vendor](BUILDS / f"{vendor}-sdk"), **options
    )


def compiled(build, vendor, kernel):
    return (build.folder / f"src/backends/cuda/{vendor}/{kernel}.o").read_bytes()


@pytest.fixture(scope="module")
def nvidia():
    build = configured("nvidia", WITH_NCCL="ON")
    build.make("gpu_libraries")
    return build


@pytest.fixture(scope="module")
def site_packages(nvidia, tmp_path_factory):
    """The installed libraries, joined by the NVIDIA ones as CMake installs them."""
    site = tmp_path_factory.mktemp("site-packages")
    shutil.copytree(Path(_core.__file__).parent / "lib", site / "infini/lib")
    output_of(
        "cmake", "--install", nvidia.folder / "src/backends/cuda", "--prefix", site / "infini"
    )
    return site


def run_python(site, *arguments):
    env = {"LD_LIBRARY_PATH": site / "infini/lib", "CUDA_VISIBLE_DEVICES": ""}
    return output_of(sys.executable, *arguments, env=env)


def test_nvcc_builds_both_architectures_without_spills(nvidia):
    assert KERNELS
    commands = [line for line in nvidia.commands("nvidia_kernels") if "/nvcc " in line]
    assert len(commands) == len(KERNELS)
    assert all("code=sm_80" in line and "code=sm_90" in line for line in commands)


@pytest.mark.parametrize("kernel", ["elementwise", "normalization", "rotary", "softmax"])
@pytest.mark.full
def test_nvcc_stores_packed_rows_16_bytes_at_a_time(kernel, tmp_path):
    build, ptx = configured("nvidia", WITH_NCCL="ON"), tmp_path / "kernel.ptx"
    (command,) = (line for line in build.commands("nvidia_kernels") if f"/{kernel}.cu " in line)
    flags = re.findall(r" (-[DIO]\S+|-std=\S+|--expt\S+)", command)
    source = ROOT / f"src/backends/cuda/kernels/{kernel}.cu"
    output_of("nvcc", *flags, "-arch=sm_90", "-ptx", source, "-o", ptx)
    entries = ptx.read_text().split(".entry ")[1:]
    packed = "".join(entry for entry in entries if "PackedRow" in entry.partition("(")[0])
    stores = set(re.findall(r"\bst\.global\S*", packed))
    assert stores
    assert all(re.search(r"\.v4\.[buf]32$", store) for store in stores), stores


@pytest.mark.parametrize(
    ("library", "needed"), [(BACKEND, {"cudart", "cublas"}), (TRANSPORT, {"nccl"})]
)
def test_a_library_links_the_vendors_and_exports_only_its_entry(nvidia, library, needed):
    path = nvidia.folder / "lib/infini" / library
    linked = re.findall(r"NEEDED.*\[lib(\w+)\.so", output_of("readelf", "--dynamic", path))
    assert needed <= set(linked)
    assert ("nccl" in linked) == (library == TRANSPORT)
    assert output_of("nm", "-D", "--defined-only", "-j", path).split() == ["infini_backend"]


def test_without_a_device_doctor_gives_the_real_runtimes_reason(site_packages):
    report = json.loads(run_python(site_packages, "-m", "infini", "doctor", "--json"))
    nvidia = next(backend for backend in report["backends"] if backend["name"] == "nvidia")
    assert nvidia["loaded"], nvidia["error"]
    assert nvidia["devices"] == []
    details = nvidia["details"]
    assert re.match(r"cudaGetDeviceCount failed with cudaError\w+: \w+", details["no_devices"])
    assert (details["evidence"], details["collectives"]) == ("vendor headers", "NCCL")
    assert details["architectures"] == "80 90"


def test_without_a_device_asking_for_one_says_so(site_packages):
    code = """if True:
        from infini import rt
        try:
            rt.Tensor(4, device="cuda")
        except ValueError as error:
            print(error)
    """
    assert "there is no nvidia device" in run_python(site_packages, "-c", code)


def test_pytorch_loads_after_it_and_shares_its_libraries(site_packages):
    wheels = pytest.importorskip("nvidia", reason="needs a CUDA build of PyTorch")
    (site_packages / "nvidia").symlink_to(wheels.__path__[0])
    code = """if True:
        from infini import _core
        _core.backends()
        import torch
        print(open("/proc/self/maps").read())
    """
    maps = run_python(site_packages, "-c", code)
    assert TRANSPORT in maps
    for name in ("cudart", "cublas", "nccl"):
        (path,) = set(re.findall(rf"/\S+/lib{name}\.so\S*", maps))
        assert Path(path).is_relative_to(Path(wheels.__path__[0]).resolve())


@pytest.mark.full
def test_hipcc_compiles_the_kernels_and_gcc_the_runtime():
    build = configured("hygon")
    objects = "src/backends/cuda/CMakeFiles/infini-backend-hygon.dir"
    runtime = [f"{objects}/{name}.cc.o" for name in ("device", "error", "pinned", "runtime")]
    build.make("hygon_kernels", *runtime)
    assert any(b"amdhsa--gfx906" in compiled(build, "hygon", kernel) for kernel in KERNELS)


@pytest.mark.full
def test_clang_compiles_the_kernels():
    build = configured("iluvatar")
    build.make("iluvatar_kernels")
    assert any(b".entry" in compiled(build, "iluvatar", kernel) for kernel in KERNELS)


@pytest.fixture
def probe(tmp_path):
    """Configures a copy of the project whose only kernel file has the given text."""

    def configure(vendor, text):
        source = tmp_path / "source"
        for folder in ("cmake", "include", "src"):
            shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.cu"))
        for file in ("CMakeLists.txt", "pyproject.toml"):
            shutil.copy(ROOT / file, source)
        write(source / "src/backends/cuda/kernels/probe.cu", text)
        return Build(tmp_path / "build", source).configure(
            **REAL_COMPILERS[vendor](tmp_path / "sdk")
        )

    return configure


@pytest.mark.parametrize("vendor", REAL_COMPILERS)
@pytest.mark.full
def test_the_command_finds_and_tracks_every_kind_of_header(probe, vendor):
    headers = ["source/include", "source/src", "build/generated/include", "build/generated/src"]
    build = probe(vendor, "".join(f'#include "probe{i}.h"\n' for i in range(len(headers))))
    paths = [build.folder.parent / folder / f"probe{i}.h" for i, folder in enumerate(headers)]
    for path in paths:
        write(path)
    target = f"{vendor}_kernels"
    assert "probe.cu" in build.make(target)
    assert "probe.cu" not in build.make(target)

    os.utime(paths[0])
    assert "probe.cu" in build.make(target)
    tracked = output_of("ninja", "-C", build.folder, "-t", "deps")
    assert all(f"/{path.name}" in tracked for path in paths)


def test_a_spill_fails_the_build(probe):
    build = probe(
        "nvidia",
        """__global__ void __launch_bounds__(1024, 2) Spill(volatile float* x) {
          float held[64];
          #pragma unroll
          for (int i = 0; i < 64; ++i) held[i] = x[i];
          #pragma unroll
          for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
        }""",
    )
    result = build.try_make("nvidia_kernels")
    assert result.returncode != 0
    assert "Registers are spilled" in result.stdout
