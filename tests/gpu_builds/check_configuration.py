"""How the build finds SDKs, architectures and collectives, on folders of empty files."""

import os
import re

import pytest
from support.gpu_builds import Build, output_of, write

# The root's variable, the device file, the compiler, the headers and the libraries.
SDKS = {
    "nvidia": ("CUDA_HOME", "nvidia0", "bin/nvcc", "cuda_runtime nccl", "cudart cublas nccl"),
    "iluvatar": (
        "COREX_HOME", "iluvatar0", "bin/clang++", "cuda_runtime nccl", "cudart cublas nccl",
    ),
    "metax": (
        "MACA_PATH", "mxcd", "mxgpu_llvm/bin/mxcc", "mcr/mc_runtime mccl", "mcruntime mcblas mccl",
    ),
    "moore": ("MUSA_PATH", "mtgpu.0", "bin/mcc", "musa_runtime mccl", "musart mublas mccl"),
    "hygon": (
        "ROCM_PATH", "mkfd", "bin/hipcc", "hip/hip_runtime rccl/rccl", "amdhip64 hipblas rccl",
    ),
}  # fmt: skip


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.build = Build(folder / "build")
        self.env = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
        self.program("bin/nvidia-smi", "")

    def program(self, path, output):
        write(self.folder / path, f"#!/bin/sh\nprintf '{output}'\n")

    def install(self, *vendors):
        for vendor in vendors:
            variable, device, compiler, headers, libraries = SDKS[vendor]
            self.env[variable] = root = self.folder / vendor
            write(self.folder / "dev" / device)
            write(root / compiler)
            for header in headers.split():
                write(root / f"include/{header}.h")
            for library in libraries.split():
                write(root / f"lib/lib{library}.so")

    def configure(self, succeeds=True, **options):
        """As pip does. Gives the output, without CMake's line breaks."""
        result = self.build.try_configure(
            self.env,
            AUTO_DETECT_DEVICES="ON",
            AUTO_DETECT_BACKENDS="ON",
            INFINI_DEVICE_ROOT=self.folder,
            **dict.fromkeys(["WITH_TORCH", "WITH_OMPI", "WITH_MPICH"], "OFF"),
            **options,
        )
        assert (result.returncode == 0) == succeeds, result.stdout
        return " ".join(result.stdout.split())

    def links(self):
        """The link command of each GPU library."""
        commands = "\n".join(self.build.commands("gpu_libraries"))
        return {
            name: rest
            for rest, name in re.findall(r"(.*lib/infini/libinfini-(\S+)\.so .*)", commands)
        }

    def architectures(self, vendor):
        command = next(line for line in self.build.commands(f"{vendor}_kernels") if ".cu " in line)
        return re.findall(r"(?:,code|-arch)=(\w+)", command)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_five_vendors_at_once_each_link_their_own_sdk(machine):
    machine.install(*SDKS)
    machine.configure()
    links = machine.links()
    assert set(links) == {name for v in SDKS for name in (f"backend-{v}", f"{v}-ccl")}
    for vendor in SDKS:
        for name in (f"backend-{vendor}", f"{vendor}-ccl"):
            assert set(re.findall(rf"{machine.folder}/(\w+)/lib\b", links[name])) - {"build"} == {
                vendor
            }
    assert {vendor: machine.architectures(vendor) for vendor in SDKS} == {
        "nvidia": ["sm_80", "compute_80", "sm_90", "compute_90"],
        "iluvatar": ["ivcore11"],
        "metax": [],
        "moore": ["mp_22", "mp_31"],
        "hygon": ["gfx906", "gfx928", "gfx936"],
    }


def test_architectures_are_those_of_the_devices(machine):
    machine.install("nvidia", "hygon")
    machine.program("bin/nvidia-smi", r"8.9\n12.0\n8.9\n")
    machine.program("hygon/bin/rocminfo", r"Name: gfx928\nName: amdgcn-amd-amdhsa--gfx928:xnack-\n")
    machine.configure()
    assert machine.architectures("nvidia") == ["sm_89", "compute_89", "sm_120", "compute_120"]
    assert machine.architectures("hygon") == ["gfx928"]


def test_settings_win_and_outlive_the_environment(machine):
    machine.install("nvidia", "iluvatar", "hygon")
    machine.program("hygon/bin/rocminfo", "gfx928")
    machine.env["ILUVATAR_ARCH"] = "ivcore20,ivcore30"
    machine.configure(CMAKE_CUDA_ARCHITECTURES="80-real;90a-virtual", HYGON_ARCH="gfx936")
    machine.env = {}
    machine.configure()
    assert machine.architectures("nvidia") == ["sm_80", "compute_90a"]
    assert machine.architectures("iluvatar") == ["ivcore20", "ivcore30"]
    assert machine.architectures("hygon") == ["gfx936"]


def test_an_unknown_architecture_is_named(machine):
    machine.install("nvidia")
    assert "has 'hopper'" in machine.configure(succeeds=False, CMAKE_CUDA_ARCHITECTURES="hopper")


@pytest.mark.parametrize(
    ("missing", "option", "reason", "left"),
    [
        (
            "nvidia/bin/nvcc",
            "WITH_NVIDIA",
            "needs the CUDA toolkit",
            {"backend-moore", "moore-ccl"},
        ),
        (
            "moore/lib/libmublas.so",
            "WITH_MOORE",
            "needs libmublas.so",
            {"backend-nvidia", "nvidia-ccl"},
        ),
    ],
)
def test_an_incomplete_sdk_stops_only_a_build_that_asked_for_it(
    machine, missing, option, reason, left
):
    machine.install("nvidia", "moore")
    (machine.folder / missing).unlink()
    assert f"Left out, though detected: {option} {reason}" in machine.configure()
    assert set(machine.links()) == left
    assert f"{option} {reason}" in machine.configure(succeeds=False, **{option: "ON"})


@pytest.mark.parametrize(("version", "package"), [(12, "cublas"), (13, "cu13")])
def test_cublas_and_nccl_may_be_those_of_nvidia_s_wheels(machine, version, package):
    machine.install("nvidia")
    toolkit, wheels = machine.folder / "nvidia", machine.folder / "site/nvidia"
    write(toolkit / "include/cuda_runtime_api.h", f"#define CUDART_VERSION  {version}040\n")
    for absent in ("lib/libcudart.so", "lib/libcublas.so", "lib/libnccl.so", "include/nccl.h"):
        (toolkit / absent).unlink()
    shipped = ("cublas/lib/libcublas.so.12", "cu13/lib/libcublas.so.13", "nccl/lib/libnccl.so.2")
    for library in (toolkit / f"lib/libcudart.so.{version}", *(wheels / x for x in shipped)):
        write(library)
        output_of("cc", "-shared", f"-Wl,-soname,{library.name}", "-xc", "/dev/null", "-o", library)
    for file in (f"{package}/include/cublas_v2.h", "nccl/include/nccl.h"):
        write(wheels / file)
    machine.env["PYTHONPATH"] = wheels.parent
    machine.configure()
    links = machine.links()
    assert f"{wheels}/{package}/lib/libcublas.so.{version}" in links["backend-nvidia"]
    assert f"{toolkit}/lib/libcudart.so.{version}" in links["backend-nvidia"]
    assert f"{wheels}/nccl/lib/libnccl.so.2" in links["nvidia-ccl"]
    (blas,) = (x for x in machine.build.commands("gpu_libraries") if x.endswith("cuda/blas.cc"))
    assert f"{toolkit}/include -isystem {wheels}/{package}/include" in blas


def test_one_vendors_mccl_never_serves_the_other(machine):
    machine.install("metax", "moore")
    (machine.folder / "moore/lib/libmccl.so").unlink()
    machine.env["PATH"] += f":{machine.folder}/metax/lib"
    machine.configure()
    assert set(machine.links()) == {"backend-metax", "metax-ccl", "backend-moore"}
    assert "WITH_MCCL needs mccl.h" in machine.configure(succeeds=False, WITH_MCCL="ON")


@pytest.mark.parametrize("option", ["WITH_NCCL", "WITH_MCCL"])
def test_collectives_need_their_platform(machine, option):
    assert f"{option} is on, which needs" in machine.configure(succeeds=False, **{option: "ON"})
