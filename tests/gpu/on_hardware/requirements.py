"""What the run needs of the machine, checked before anything is built."""

import importlib.metadata
import re
import shutil
import subprocess
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[3]
# To run a model from a folder, and to test. The build's own are in pyproject.toml.
PACKAGES = (
    *("pip", "packaging", "jinja2", "numpy", "safetensors", "tokenizers"),
    *("hypothesis", "pytest", "pytest-xdist", "torch", "transformers"),
)
# By program: the least version that has C++20, or that the backend is written for.
PROGRAMS = {"c++": "11", "cmake": "3.22", "ninja": "1", "nm": "0"}
GPU_PROGRAMS = {"nvcc": "12"}


def output_of(*command):
    if shutil.which(command[0]) is None:
        return ""
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def gpus():
    return [line for line in output_of("nvidia-smi", "-L").splitlines() if line.startswith("GPU ")]


def _package_version(name):
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _program_version(name):
    found = re.search(r"(?<![\w.-])\d+\.\d+", output_of(name, "--version"))
    return found and found[0]


def versions(on_gpu):
    """By package or program: its version or None, and the least that will do."""
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    packages = dict(each.split(">=") for each in build) | dict.fromkeys(PACKAGES, "0")
    programs = PROGRAMS | (GPU_PROGRAMS if on_gpu else {})
    return {name: (_package_version(name), least) for name, least in packages.items()} | {
        name: (_program_version(name), least) for name, least in programs.items()
    }


def faults(found):
    def numbers(version):
        return [int(part) for part in re.match(r"[\d.]*\d", version)[0].split(".")] + [0, 0]

    return [
        f"{name} is missing" if version is None else f"{name} is {version}, below {least}"
        for name, (version, least) in found.items()
        if version is None or numbers(version)[:3] < numbers(least)[:3]
    ]
