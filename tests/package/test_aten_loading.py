"""When the ATen backend loads PyTorch, which PyTorch that is, and what happens without one."""

import importlib.metadata
import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from infini import _core

pytestmark = pytest.mark.slow
if _core.aten_absence():
    pytest.skip("needs the ATen backend", allow_module_level=True)

TORCH = Path(importlib.util.find_spec("torch").origin).parent
VERSION = importlib.metadata.version("torch").partition("+")[0]
COMMAND = "pip install . -Ccmake.define.WITH_TORCH=ON"

PRELUDE = """
import json, sys
import numpy as np
import infini.ops
from infini._cli import main

def add(slot):
    x = np.ones(1, np.float32)
    try:
        infini.ops.add(x, x, x, implementation_index=slot)
    except (RuntimeError, ValueError) as error:
        return str(error)
    return x.item()

def loaded():
    return {word for word in open("/proc/self/maps").read().split() if "libtorch_cpu" in word}
"""
LAZY = """
assert "linalg_det" in dir(infini.ops) and hasattr(infini.ops, "bitwise_not")
assert 8 in infini.ops.Add.active_implementation_indices("cpu")
assert add(None) == 2
main(["doctor"])
assert not loaded()
assert add(8) == 2
assert loaded() and "torch" not in sys.modules

import torch
x = torch.ones(2, requires_grad=True)
(x * x).sum().backward()
assert x.grad.tolist() == [2, 2] and add(8) == 2
"""
FORK = """
import os, signal

def threaded_work():
    x = np.ones(1 << 20, np.float32)
    infini.ops.add(x, x, x, implementation_index=8)
    assert (x == 2).all()

threaded_work()
if os.fork() == 0:
    signal.alarm(60)
    threaded_work()
    os._exit(0)
threaded_work()
print(os.wait()[1])
"""
DISABLED = """
assert add(None) == 2
assert 8 not in infini.ops.Add.active_implementation_indices("cpu")
try:
    infini.ops.linalg_det
except AttributeError as error:
    print(json.dumps([add(8), str(error)]))
main(["doctor", "--json"])
assert not loaded()
"""


@pytest.fixture
def python(run):
    def run_script(script, first="", **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return run(sys.executable, "-c", first + PRELUDE + script, env=environment)

    return run_script


@pytest.fixture
def assert_disabled(python):
    def check(*reasons, **options):
        errors, report = map(json.loads, python(DISABLED, **options).splitlines())
        (backend,) = (each for each in report["backends"] if each["name"] == "torch")
        assert not backend["loaded"]
        for message in (*errors, backend["error"]):
            for words in (*reasons, COMMAND):
                assert words in message

    return check


@pytest.fixture
def other_torch(tmp_path):
    """A package of the installed version, with no libraries."""
    folder = tmp_path / "torch"
    folder.mkdir()
    (folder / "__init__.py").touch()
    shutil.copy(TORCH / "version.py", folder)
    return folder


def test_only_a_call_in_the_aten_slot_loads_pytorch_and_importing_it_may_follow(python):
    assert "torch: loaded" in python(LAZY)


def test_a_child_forked_after_pytorchs_threads_started_gets_its_own(python):
    assert python(FORK, OMP_NUM_THREADS=2) == "0\n"


def test_without_the_backend(assert_disabled, prefix, tmp_path):
    ignore = shutil.ignore_patterns("*torch*")
    libraries = shutil.copytree(prefix / "lib", tmp_path / "lib", ignore=ignore)
    assert_disabled("not built in", LD_LIBRARY_PATH=libraries)


def test_without_pytorch(assert_disabled):
    assert_disabled("this Python has no PyTorch", first="import sys; sys.modules['torch'] = None")


@pytest.mark.parametrize("version", ["2.1.0", f"{VERSION}+other"])
def test_under_another_version(assert_disabled, other_torch, version):
    (other_torch / "version.py").write_text(f"__version__ = '{version}'\n")
    reasons = f"built for PyTorch {VERSION}", f"{other_torch} is {version}"
    assert_disabled(*reasons, PYTHONPATH=other_torch.parent)


def test_the_pytorch_that_is_loaded_counts_first(assert_disabled, run, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "build-version").write_text("2.1.0+cpu\n")
    library = tmp_path / "lib/libc10.so"
    run("cc", "-shared", "-xc", "-", "-Wl,-soname,libc10.so", "-o", library, input="int c10;")
    assert_disabled(f"{tmp_path} is 2.1.0+cpu", LD_PRELOAD=library)


def test_a_damaged_pytorch_fails_only_the_aten_slot(python, other_torch):
    output = python("print(add(8), add(None), add(8), sep='\\n')", PYTHONPATH=other_torch.parent)
    first, default, second = output.splitlines()
    assert "could not be loaded" in first
    assert str(other_torch / "lib/libtorch.so") in first
    assert (default, second) == ("2.0", first)


def test_a_moved_pytorch_is_found(python, other_torch):
    (other_torch / "lib").symlink_to(TORCH / "lib")
    # The vendor's libraries that PyTorch finds beside itself.
    (other_torch.parent / "nvidia").symlink_to(TORCH.with_name("nvidia"))
    script = "assert add(8) == 2; main(['doctor'])"
    assert f"folder: {other_torch}" in python(script, PYTHONPATH=other_torch.parent)


def test_the_aten_slot_runs_without_python(build_and_run):
    source = Path(__file__).with_name("add_in_aten_slot.cc")
    assert build_and_run("c++", "-std=c++17", source, "-linfiniops", "-linfinirt") == "2 4"
