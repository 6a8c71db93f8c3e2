"""cmake/detect_soc.cmake, on a machine made of a fake `npu-smi`, torch_npu and libascendcl."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MODULE = Path(__file__).parents[2] / "cmake/detect_soc.cmake"
SAMPLES = Path(__file__).parent / "npu_smi"
EXPECTED = dict(line.split() for line in (SAMPLES / "expected.tsv").read_text().splitlines())
CHIPS_OF_910C = ["-i 0 -c 0", "-i 0 -c 1", "-i 1 -c 0", "-i 1 -c 1"]
CMAKE = shutil.which("cmake")
HANG = f"exec {shutil.which('sleep')} 600"

ACL = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int initialized;
int aclInit(const char* config) { initialized = 1; return 0; }
const char* aclrtGetSocName(void) {
  if (getenv("ACL_HANGS")) pause();
  if (getenv("ACL_CRASHES")) raise(SIGKILL);
  printf("[INFO] RUNTIME: loading Ascend310P1.ini");
  fflush(stdout);
  return getenv("ACL_NEEDS_INIT") && !initialized ? NULL : getenv("ACL_NAME");
}
"""


def sample(name):
    return (SAMPLES / f"{name}.txt").read_text()


def board(chip_name, npu_name=None):
    model = {"NPU Name": npu_name} if npu_name else {"Chip Type": "Ascend"}
    fields = {"NPU ID": 0, **model, "Chip Name": chip_name, "Board ID": "0x310"}
    return "".join(f"\t{key:<31}: {value}\n" for key, value in fields.items())


class Machine:
    """Has nothing on PATH but what a test puts there."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PATH": str(folder)}
        self.python("python3")

    def program(self, name, script):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def python(self, name, torch_npu=None):
        packages = self.folder / f"{name}-packages"
        packages.mkdir(exist_ok=True)
        if torch_npu:
            (packages / "torch_npu.py").write_text(torch_npu)
        return self.program(name, f'PYTHONPATH="{packages}" exec "{sys.executable}" -S "$@"')

    def torch_npu(self, model, prelude="", python="python3"):
        source = f"{prelude}\nclass npu:\n    get_device_name = lambda index: {model!r}\n"
        return self.python(python, source)

    def npu_smi(self, table, boards=None, then=""):
        answers = {f"info -t board {chip}": text for chip, text in (boards or {}).items()}
        cases = "".join(
            f"'{arguments}') printf %s {shlex.quote(text)};;\n"
            for arguments, text in {"info": table, **answers}.items()
        )
        self.program("npu-smi", f'case "$*" in\n{cases}*) exit 215;;\nesac\n{then}')

    def cmake(self, *arguments):
        return subprocess.run(
            [CMAKE, *arguments], env=self.environment, capture_output=True, text=True, timeout=300
        )

    def run(self, **settings):
        return self.cmake(*(f"-D{name}={value}" for name, value in settings.items()), "-P", MODULE)

    def detect(self, **settings):
        result = self.run(**settings)
        assert (result.returncode, result.stderr) == (0, "")
        prefix, model = result.stdout.split("=")
        assert prefix == "-- DETECTED_SOC"
        return model.removesuffix("\n")

    def failure(self, **settings):
        result = self.run(**settings)
        assert result.returncode != 0
        assert result.stdout == ""
        return " ".join(result.stderr.split())


@pytest.fixture
def machine(tmp_path):
    folder = tmp_path / "a machine"
    folder.mkdir()
    return Machine(folder)


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    root = tmp_path_factory.mktemp("cann")
    (root / "lib64").mkdir()
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", root / "lib64/libascendcl.so"]
    subprocess.run(command, input=ACL, text=True, check=True)
    return root


def test_each_source_comes_before_the_next(machine, cann):
    def detect(**settings):
        return machine.detect(SOC_VERSION_FALLBACK="Ascend910B4", **settings)

    boards = dict.fromkeys(["-i 4 -c 0", "-i 5 -c 0"], board("910B1"))
    machine.npu_smi(sample("910b3").replace("910B3    ", "Ascend910"), boards)
    assert detect() == "Ascend910B1"
    machine.npu_smi(sample("910b3"), boards)
    assert detect() == "Ascend910B3"
    machine.environment |= {"ASCEND_HOME_PATH": str(cann), "ACL_NAME": "Ascend910_9372"}
    assert detect() == "Ascend910_9372"
    machine.torch_npu("Ascend910_9362")
    assert detect() == "Ascend910_9362"
    machine.environment["SOC_VERSION"] = "ascend910b2\r"
    assert detect() == detect(SOC_VERSION="") == "ascend910b2"
    assert detect(SOC_VERSION="Ascend310P3") == "Ascend310P3"


def test_an_explicit_model_runs_no_probe(machine):
    for name in ("python3", "npu-smi"):
        machine.program(name, f': > "{machine.folder}/ran"')
    assert machine.detect(SOC_VERSION="Ascend910B4-1") == "Ascend910B4-1"
    assert not (machine.folder / "ran").exists()


def test_the_choice_of_python(machine):
    machine.torch_npu("Ascend910B1")
    building = machine.torch_npu("Ascend910B2", python="building")
    chosen = machine.torch_npu("Ascend910B3", python="chosen")
    assert machine.detect() == "Ascend910B1"
    assert machine.detect(_TORCH_PYTHON="", Python_EXECUTABLE=building) == "Ascend910B2"
    assert machine.detect(_TORCH_PYTHON=chosen, Python_EXECUTABLE=building) == "Ascend910B3"


def test_npu_smi_needs_no_python(machine):
    (machine.folder / "python3").unlink()
    assert "no Python on PATH" in machine.failure()
    machine.npu_smi(sample("910b4"))
    assert machine.detect() == machine.detect(_TORCH_PYTHON="/absent") == "Ascend910B4"


def test_what_torch_npu_prints_is_not_its_answer(machine):
    noise = r"""
import atexit, os, sys
print("Ascend310P1\n[W] unbalanced [ ; \\", end="")
print("Ascend310P3", file=sys.stderr)
atexit.register(os._exit, 1)
"""
    machine.torch_npu("Ascend910_9391", noise)
    assert machine.detect() == "Ascend910_9391"


@pytest.mark.parametrize("name", ["Ascend910", "Ascend310", "Ascend310P", "Ascend950PR", "", None])
def test_a_family_from_the_runtime_is_no_answer(machine, name):
    machine.torch_npu(name)
    machine.npu_smi(sample("910b2c"))
    assert machine.detect() == "Ascend910B2C"


def test_acl_is_found_on_the_library_path_and_initialized_if_need_be(machine, cann):
    machine.environment |= {"LD_LIBRARY_PATH": str(cann / "lib64"), "ACL_NEEDS_INIT": "1"}
    assert "ACL in libascendcl.so: no chip named" in machine.failure()
    machine.environment["ACL_NAME"] = "Ascend910B4-1"
    assert machine.detect() == "Ascend910B4-1"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", EXPECTED)
def test_the_samples(machine, name, newline):
    (machine.folder / "python3").unlink()
    machine.npu_smi(f"[WARN] 910B1 [ ; \\\n{sample(name)}".replace("\n", newline))
    if EXPECTED[name] == "ambiguous":
        assert "Set SOC_VERSION" in machine.failure()
    else:
        assert machine.detect() == EXPECTED[name]


def test_a_process_is_not_a_chip(machine):
    machine.npu_smi(sample("910b3") + "| 4       0  | 910412 | 910B1 | 310 |\n| 5 | 910B2 |\n")
    assert machine.detect() == "Ascend910B3"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_board_query_completes_a_family(machine, newline):
    answer = board("Ascend910", "9362").replace("\n", newline)
    machine.npu_smi(sample("910c"), dict.fromkeys(CHIPS_OF_910C, answer))
    assert machine.detect() == "Ascend910_9362"


def test_the_board_query_of_a_950_takes_no_chip(machine):
    table = "| 2   | Ascend950PR | OK | 310.5 |\n|     |    | 0000:6A:00.0 | 3109 / 65536 |\n"
    machine.npu_smi(table, {"-i 2": board("Ascend950PR", "957b")})
    assert machine.detect() == "Ascend950PR_957b"


@pytest.mark.parametrize(
    ("last", "seen"),
    [
        (board("Ascend910", "9391"), "different models (Ascend910_9362, Ascend910_9391)"),
        (board("Ascend910", "NA"), "different models (Ascend910_9362, Ascend910)"),
        ("not supported\n", "-i 1 -c 1: no chip named (not supported)"),
    ],
)
def test_every_chip_must_agree(machine, last, seen):
    boards = dict.fromkeys(CHIPS_OF_910C, board("Ascend910", "9362"))
    machine.npu_smi(sample("910c"), boards | {CHIPS_OF_910C[-1]: last})
    assert seen in machine.failure()


@pytest.mark.parametrize("family", ["910", "310"])
def test_a_bare_family_is_never_the_answer(machine, family):
    table = sample("910c").replace("Ascend910", family)
    machine.npu_smi(table, dict.fromkeys(CHIPS_OF_910C, board(family)))
    assert f"board: Ascend{family}, which is not an exact model" in machine.failure()


def test_a_failure_says_what_was_seen_and_what_to_do(machine):
    machine.npu_smi(sample("error"), then="exit 187")
    message = machine.failure()
    assert "No module named 'torch_npu'" in message
    assert "libascendcl.so: cannot open" in message
    assert "npu-smi info: exit status 187 (dcmi model initialized failed" in message
    for advice in ("Set SOC_VERSION", "BUILD_ASCEND_CUSTOM=OFF", "SOC_VERSION_FALLBACK="):
        assert advice in message


def test_the_fallback_warns(machine):
    machine.npu_smi(sample("910c"))
    result = machine.run(SOC_VERSION_FALLBACK="Ascend910B4")
    assert (result.returncode, result.stdout) == (0, "-- DETECTED_SOC=Ascend910B4\n")
    for words in ("CMake Warning", "Guessing Ascend910B4", "Ascend910, which is not"):
        assert words in result.stderr


def test_a_crash_is_no_answer(machine, cann):
    machine.torch_npu("Ascend910B1", "import os\nprint('Ascend910B1', flush=True)\nos._exit(3)")
    machine.environment |= {"ASCEND_HOME_PATH": str(cann), "ACL_CRASHES": "1"}
    machine.npu_smi(sample("910b4"))
    assert machine.detect() == "Ascend910B4"
    machine.npu_smi(sample("910b4"), then="kill -KILL $$")
    assert "npu-smi info: Subprocess killed" in machine.failure()


def test_a_hang_is_no_answer(machine, cann):
    machine.torch_npu("Ascend910B1", "import signal\nsignal.pause()")
    machine.environment |= {"ASCEND_HOME_PATH": str(cann), "ACL_HANGS": "1"}
    machine.npu_smi(sample("910b4"), then=HANG)
    message = machine.failure(SOC_PROBE_TIMEOUT=0.2)
    assert message.count("no answer within SOC_PROBE_TIMEOUT, 0.2 s") == 3


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("SOC_VERSION", "Ascend 910B4"),
        ("SOC_VERSION_FALLBACK", "a;b"),
        ("SOC_PROBE_TIMEOUT", "0"),
        ("SOC_PROBE_TIMEOUT", "1m"),
    ],
)
def test_a_bad_setting_is_named(machine, setting, value):
    message = machine.failure(**{setting: value})
    assert f"{setting} must be" in message
    assert f"'{value}'" in message


def test_including_the_module_only_defines_the_function(machine):
    machine.npu_smi(sample("910b3"))
    script = machine.folder / "user.cmake"
    # The names are those of the module's own variables.
    script.write_text(f"""
        include("{MODULE}")
        set(name Ascend1)
        set(python /absent)
        infini_detect_soc(soc)
        message(STATUS "${{soc}} ${{name}}")""")
    assert machine.cmake("-P", script).stdout == "-- Ascend910B3 Ascend1\n"
    (machine.folder / "python3").unlink()
    (machine.folder / "npu-smi").unlink()
    assert "Set SOC_VERSION" in machine.cmake("-P", script).stderr
