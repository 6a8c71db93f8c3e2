"""`make test-gpu`: builds offline with this Python's packages, then tests and times a GPU."""

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build/gpu-hardware"
SITE = WORK / "site"

# To build, to run a model from a folder, and to test.
PACKAGES = {
    **{name: name for name in ("pip", "nanobind", "jinja2", "numpy", "safetensors", "tokenizers")},
    **{name: name for name in ("hypothesis", "pytest", "torch", "transformers", "triton")},
    "scikit-build-core": "scikit_build_core",
    "pytest-xdist": "xdist",
}
PROGRAMS = ("c++", "cmake", "ninja", "nm", "nvcc", "compute-sanitizer")

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--devices", "nvidia")
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SMALL_CASES = ("--slow", "tests/test_gpu_benchmarks.py")


@dataclass(frozen=True)
class Stage:
    name: str
    command: tuple
    # A stage that hangs is ended then, and fails.
    seconds: int = 300
    lines_shown: int = 2

    @property
    def log(self):
        return WORK / f"{self.name.replace(' ', '-')}.log"

    @contextlib.contextmanager
    def started(self):
        """Whatever is left of it, its children included, ends with the block."""
        with self.log.open("w") as log:
            options = {"cwd": ROOT, "stdout": log, "stderr": log, "start_new_session": True}
            with subprocess.Popen(self.command, **options) as process:
                try:
                    yield process
                finally:
                    if process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)

    def report(self, process, start):
        """Waits for it, and returns whether it passed."""
        try:
            status = process.wait(max(0, start + self.seconds - time.monotonic()))
            verdict = "FAILED" if status else "passed"
        except subprocess.TimeoutExpired:
            verdict = "TIMED OUT"
        lines = self.log.read_text(errors="replace").splitlines()
        shown = lines[-self.lines_shown if verdict == "passed" else -200 :]
        heading = f"== {self.name}: {verdict} within {time.monotonic() - start:.0f} s ({self.log})"
        print("\n".join([heading, *shown]), flush=True)
        return verdict == "passed"


def run(*stages):
    """Runs them at once, and returns the names of those that failed."""
    print(f"Running {', '.join(stage.name for stage in stages)}", flush=True)
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        running = [(stage, stack.enter_context(stage.started())) for stage in stages]
        return [stage.name for stage, process in running if not stage.report(process, start)]


def count_gpus():
    if shutil.which("nvidia-smi") is None:
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    return sum(line.startswith("GPU ") for line in listing.stdout.splitlines())


def missing():
    packages = [name for name, module in PACKAGES.items() if not importlib.util.find_spec(module)]
    return packages + [name for name in PROGRAMS if shutil.which(name) is None]


def nccl_of_pytorch():
    """Laid out for the linker, which its wheel is not. None if pip did not install one."""
    for folder in sys.path:
        library = Path(folder, "nvidia/nccl/lib/libnccl.so.2").absolute()
        if library.exists():
            root = WORK / "nccl"
            shutil.rmtree(root, ignore_errors=True)
            (root / "lib").mkdir(parents=True)
            (root / "include").symlink_to(library.parents[1] / "include")
            for name in ("libnccl.so", library.name):
                (root / "lib" / name).symlink_to(library)
            return root
    return None


def build_stage(with_nccl, nccl_root):
    options = {
        "WITH_NVIDIA": "ON",
        "WITH_TORCH": "ON",
        "WITH_NCCL": "ON" if with_nccl else "OFF",
        "NCCL_ROOT": nccl_root or "",
        "WITH_OMPI": "OFF",
        "WITH_MPICH": "OFF",
        # So that compute-sanitizer names lines.
        "INFINI_GPU_FLAGS": "-lineinfo",
    }
    command = (
        *(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--upgrade"),
        *("--no-build-isolation", "--check-build-dependencies", "--disable-pip-version-check"),
        *("--target", SITE, f"--config-settings=build-dir={WORK / 'cmake'}"),
        *(f"--config-settings=cmake.define.{name}={value}" for name, value in options.items()),
        ".",
    )
    return Stage("build", command, 1800)


# An editable install would come before the one just built, and its tests would pass unnoticed.
CHECK_INSTALL = f"""
import infini.rt, torch
assert infini.__file__.startswith({str(SITE)!r}), f"uninstall the infini at {{infini.__file__}}"
infini.rt.capabilities("nvidia")
assert torch.cuda.is_available(), f"PyTorch {{torch.__version__}} finds no GPU"
print(torch.cuda.get_device_name())
"""


def sanitized(tool, subject, *tests):
    # Only our kernels are watched. The runtime asks some questions whose answer is an error code.
    options = ("--kernel-name", "kns=infini", "--report-api-errors", "no", "--error-exitcode", "1")
    command = ("compute-sanitizer", "--tool", tool, *options, *PYTEST, *tests, "--skip-slots", "8")
    return Stage(f"{tool} of {subject}", command)


def rounds(with_nccl):
    """The stages of a round run at once. Those that depend on timing have the GPU to themselves."""
    workers = str(max(2, len(os.sched_getaffinity(0)) // 2))
    suite = ("tests/ops", "tests/python/test_rt.py", "tests/cli/test_selftest.py")
    collectives = ("tests/gpu/test_collectives.py", *sorted(ROOT.glob("tests/ccl/test_device_*")))
    subset = (f"tests/ops/test_{name}.py" for name in ("cache", "normalization", "device_indices"))
    # The tensor cores and the other aligned paths, which the conformance suite seldom reaches.
    kernels = (*sorted(ROOT.glob("tests/gpu/test_*_kernels.py")), "tests/gpu/test_product_paths.py")
    graphs = ("tests/gpu/test_capture.py", "tests/gpu/test_generate.py")
    yield [
        Stage("conformance", (*PYTEST, "--numprocesses", workers, *kernels, *suite)),
        sanitized("memcheck", "operators", *subset),
        sanitized("memcheck", "bad indices", *kernels, "-k", "wild or bad or dropped or skips"),
        *(sanitized(tool, "small benchmarks", *SMALL_CASES) for tool in SANITIZERS),
    ]
    yield [Stage("stream ordering", (*PYTEST, "tests/aten/test_streams.py"), 120)]
    yield [Stage("graphs and decoder", (*PYTEST, *graphs), 120)]
    if with_nccl:
        yield [Stage("collectives", (*PYTEST, *collectives))]
    yield [Stage("benchmarks", (sys.executable, "-m", "benchmarks.gpu"), lines_shown=200)]


def main():
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    os.environ["PATH"] += f":{Path(sys.executable).parent}:{toolkit}"
    gpus = count_gpus()
    if gpus == 0:
        sys.exit(
            "make test-gpu needs an NVIDIA GPU, but nvidia-smi lists none. Nothing was run.\n"
            "make test-gpu-emulated needs no GPU."
        )
    if absent := missing():
        sys.exit(
            f"make test-gpu downloads nothing, and {sys.executable} lacks: {', '.join(absent)}"
        )

    WORK.mkdir(parents=True, exist_ok=True)
    os.environ["HF_HUB_OFFLINE"] = "1"
    nccl_root = nccl_of_pytorch()
    with_nccl = gpus > 1 or nccl_root is not None
    if run(build_stage(with_nccl, nccl_root)):
        sys.exit(1)
    # pip has put our libraries apart from PyTorch's, where they cannot find its CUDA by themselves.
    wheels = [each for folder in sys.path for each in Path(folder).absolute().glob("nvidia/*/lib")]
    for name, folders in (("PYTHONPATH", [SITE]), ("LD_LIBRARY_PATH", wheels)):
        os.environ[name] = ":".join(map(str, filter(None, [*folders, os.environ.get(name)])))
    if run(Stage("install", (sys.executable, "-c", CHECK_INSTALL))):
        sys.exit(1)

    failed = [name for stages in rounds(with_nccl) for name in run(*stages)]
    if gpus == 1:
        print("There is one GPU, so no collective ran between two.")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
