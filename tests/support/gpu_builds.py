"""Configures and builds the GPU backend, on real SDKs and on folders laid out like a vendor's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from support import require_system_package

ROOT = Path(__file__).parents[2]
_SETTINGS = re.compile(r"(CUDA|NCCL|COREX|MACA|MUSA|DTK|ROCM).*|.*_ARCH")


def run(*command, env=None):
    """Runs without the caller's choice of SDKs; `stdout` holds the errors too."""
    inherited = {name: value for name, value in os.environ.items() if not _SETTINGS.fullmatch(name)}
    return subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=inherited | {name: str(value) for name, value in (env or {}).items()},
    )


def output_of(*command, env=None):
    result = run(*command, env=env)
    assert result.returncode == 0, result.stdout
    return result.stdout


class Build:
    def __init__(self, folder, source=ROOT):
        self.folder = folder
        self.source = source

    def try_configure(self, env=None, **options):
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        return run("cmake", "-S", self.source, "-B", self.folder, "-GNinja", *definitions, env=env)

    def configure(self, **options):
        # The host code is only compiled and loaded here.
        result = self.try_configure(CMAKE_CXX_FLAGS_RELEASE="-O0", **options)
        assert result.returncode == 0, result.stdout
        return self

    def try_make(self, *targets):
        return run("ninja", "-C", self.folder, "-k0", f"-j{len(os.sched_getaffinity(0))}", *targets)

    def make(self, *targets):
        result = self.try_make(*targets)
        assert result.returncode == 0, result.stdout
        return result.stdout

    def commands(self, target):
        return output_of("ninja", "-C", self.folder, "-t", "commands", target).splitlines()


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    if text.startswith("#!"):
        path.chmod(0o755)


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def cuda_toolkit():
    nvcc = shutil.which("nvcc")
    require_system_package(nvcc, "nvidia-cuda-toolkit (nvcc)")
    return Path(nvcc).parents[1]


def with_nvcc(_root):
    """Options for NVIDIA's own toolkit, under which a spilled register is an error."""
    return {
        "WITH_NVIDIA": "ON",
        "CUDAToolkit_ROOT": cuda_toolkit(),
        "CMAKE_CUDA_ARCHITECTURES": "80;90",
        "INFINI_GPU_FLAGS": "-Xptxas=--warn-on-spills,--warning-as-error",
    }


def with_hipcc(root):
    """Options for a DTK made of Debian's HIP, which has no hipBLAS."""
    require_system_package(shutil.which("hipcc"), "hipcc")
    require_system_package(Path("/usr/include/hip/hip_runtime.h").exists(), "libamdhip64-dev")
    write(root / "bin/hipcc", '#!/bin/sh\nexec hipcc "$@"\n')
    _link(root / "include/hip", "/usr/include/hip")
    for name in ("amdhip64", "hipblas"):
        write(root / f"lib/lib{name}.so")
    return {"WITH_HYGON": "ON", "DTK_ROOT": root, "HYGON_ARCH": "gfx906"}


# CoreX's compiler is a clang with a language and chips of its own. This one stops at PTX, since it
# predates the tools of CUDA 13, but it has checked the host's code by then.
_CLANG_AS_COREX = """#!/bin/sh
for argument; do
  shift
  case $argument in
    ivcore) argument=cuda ;;
    --cuda-gpu-arch=ivcore11) argument=--cuda-gpu-arch=sm_80 ;;
    --cuda-path=*) argument=--cuda-path={toolkit} ;;
    -c) argument=-S ;;
  esac
  set -- "$@" "$argument"
done
exec clang++-19 --cuda-device-only -Wno-unknown-cuda-version -I{shims} -include corex.h "$@"
"""
_MASKLESS_SHUFFLES = """#define __shfl_xor(...) __shfl_xor_sync(~0U, __VA_ARGS__)
#define __shfl(...) __shfl_sync(~0U, __VA_ARGS__)
"""


def with_clang(root):
    """Options for a CoreX made of clang and NVIDIA's headers."""
    toolkit = cuda_toolkit()
    require_system_package(shutil.which("clang++-19"), "clang-19")
    write(root / "bin/clang++", _CLANG_AS_COREX.format(toolkit=toolkit, shims=root / "shims"))
    write(root / "shims/corex.h", _MASKLESS_SHUFFLES)
    write(root / "shims/texture_fetch_functions.h")  # clang includes it, and CUDA 13 has none.
    _link(root / "include", toolkit / "include")
    for name in ("cudart", "cublas"):
        write(root / f"lib64/lib{name}.so")
    return {"WITH_ILUVATAR": "ON", "COREX_HOME": root}


REAL_COMPILERS = {"nvidia": with_nvcc, "hygon": with_hipcc, "iluvatar": with_clang}
