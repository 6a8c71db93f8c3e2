"""What each stage runs. The jobs of a round run at once; a timing has the GPU to itself."""

import os
import sys
from pathlib import Path

from .jobs import Job
from .requirements import ROOT

STAGES = ("build", "selftest", "decoder", "benchmarks", "conformance", "sanitizers", "aten")
INFINI = (sys.executable, "-m", "infini")
NO_TESTS = 5
NATIVE = ("--skip-slots", "8")

# An editable install would come before the one just built, and its tests would pass unnoticed.
CHECK_INSTALL = """
import sys, infini.rt
site, device = sys.argv[1:]
assert infini.__file__.startswith(site), f"uninstall the infini at {infini.__file__}"
infini.rt.capabilities(device)
"""
WRITE_MODEL = """
import pathlib, sys
from benchmarks.llm.random_checkpoint import LLAMA_3B, write
tiny = {"num_hidden_layers": 2, "hidden_size": 96, "intermediate_size": 64, "vocab_size": 512}
write(LLAMA_3B | (tiny if sys.argv[2] == "cpu" else {}), pathlib.Path(sys.argv[1]))
"""


def _tests(*patterns):
    found = [sorted(ROOT.glob(f"tests/{pattern}")) for pattern in patterns]
    assert all(found), patterns
    return [path.relative_to(ROOT) for paths in found for path in paths]


class Stages:
    """Each is a method that yields its rounds. `device` is "nvidia", or "cpu" to rehearse."""

    def __init__(self, device, gpus, work, figures_file):
        self._device, self._work, self._figures_file = device, work, figures_file
        self._on_gpu = device != "cpu"
        has_wheel = any(Path(folder, "nvidia/nccl/lib").exists() for folder in sys.path)
        self._with_nccl = self._on_gpu and (gpus > 1 or has_wheel)
        self._workers = ("--numprocesses", str(max(2, len(os.sched_getaffinity(0)) // 2)))
        self.site = work / "site"

    def build(self):
        yield [Job("build", self._install(with_aten=False), 1800, "stops")]
        check = (sys.executable, "-c", CHECK_INSTALL, self.site, self._device)
        yield [
            Job("import", check, 60, "stops"),
            Job("doctor", (*INFINI, "doctor", "--json"), 60, prints_figures=True),
        ]

    def selftest(self):
        command = (*INFINI, "selftest", "--device", self._device, "--json")
        yield [Job("selftest", command, 120, prints_figures=True)]

    def decoder(self):
        # In one process, since each model takes a large share of the memory for its cache.
        files = (f"gpu/test_{name}.py" for name in ("generate", "capture", "replayed_bits"))
        yield [self._pytest("decoder", *files, seconds=150)]

    def benchmarks(self):
        model = self._work / "model"
        yield [Job("random model", (sys.executable, "-c", WRITE_MODEL, model, self._device), 90)]
        bench = (*INFINI, "bench", "--model", model, "--device", self._device, "--json")
        for name, options in (("bf16", ("--profile",)), ("int4", ("--quantize", "int4"))):
            yield [Job(f"bench in {name}", (*bench, *options), 90, prints_figures=True)]
        kernels = (sys.executable, "-m", "benchmarks.gpu", "--json", self._figures_file("kernels"))
        yield [Job("kernels", kernels + ("--rehearse",) * (not self._on_gpu), lines_shown=40)]

    def conformance(self):
        # The tensor cores and the other aligned paths, which the conformance suite seldom reaches.
        kernels = ("gpu/test_*_kernels.py", "gpu/test_product_paths.py")
        suite = ("ops/test_*.py", "python/test_rt*.py", *kernels)
        yield [self._pytest("conformance", *suite, options=(*self._workers, *NATIVE), seconds=480)]
        yield [self._pytest("stream ordering", "aten/test_streams.py", seconds=120)]
        if self._with_nccl:
            yield [self._pytest("collectives", "gpu/test_collectives.py", "ccl/test_device_*.py")]

    def sanitizers(self):
        subset = ("cache", "normalization", "device_indices", "packed", "recurrent")
        wild = ("-k", "wild or bad or dropped or skips")
        small = ("test_gpu_benchmarks.py", "gpu/test_capture.py")
        yield [
            self._sanitized("memcheck", "operators", *(f"ops/test_{name}.py" for name in subset)),
            self._sanitized("memcheck", "bad indices", "gpu/test_*_kernels.py", options=wild),
            *(
                self._sanitized(tool, "small cases", *small, options=("--slow",))
                for tool in ("memcheck", "racecheck", "synccheck")
            ),
        ]

    def aten(self):
        # If it fails, pip leaves the first installation.
        yield [Job("ATen backend", self._install(with_aten=True), 240, "skips")]
        yield [self._pytest("stream ordering with ATen", "aten/test_streams.py", seconds=120)]
        suite = ("conformance with ATen", "ops/test_*.py")
        yield [self._pytest(*suite, options=self._workers, seconds=480)]

    def _install(self, with_aten):
        options = {
            "WITH_NVIDIA": self._on_gpu,
            "WITH_NCCL": self._with_nccl,
            "WITH_TORCH": with_aten,
            "WITH_OMPI": False,
            "WITH_MPICH": False,
        }
        definitions = [f"{name}={'ON' if is_on else 'OFF'}" for name, is_on in options.items()]
        # So that compute-sanitizer names lines.
        definitions.append("INFINI_GPU_FLAGS=-lineinfo")
        return (
            *(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--upgrade"),
            *("--no-build-isolation", "--disable-pip-version-check", "--target", self.site),
            f"--config-settings=build-dir={self._work}",
            *(f"--config-settings=cmake.define.{each}" for each in definitions),
            ".",
        )

    def _pytest(self, name, *patterns, options=(), seconds=300, under=()):
        command = (*under, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
        command += (*_tests(*patterns), *options, "--devices", self._device)
        # The CPU has no test in tests/gpu, so a rehearsal only collects those.
        return Job(name, command, seconds, collected_status=None if self._on_gpu else NO_TESTS)

    def _sanitized(self, tool, subject, *patterns, options=()):
        # Only our kernels are watched. The runtime asks some questions whose answer is an error.
        watching = ("--kernel-name", "kns=infini", "--report-api-errors", "no")
        sanitizer = ("compute-sanitizer", "--tool", tool, *watching, "--error-exitcode", "1")
        options = (*options, *NATIVE)
        under = sanitizer if self._on_gpu else ()
        return self._pytest(f"{tool} of {subject}", *patterns, options=options, under=under)
