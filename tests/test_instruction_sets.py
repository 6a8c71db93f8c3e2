"""`INFINI_CPU_ISA` is read once, so each instruction set needs a process of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.coverage import ATEN_SLOT
from support.platforms import cpu_details

OPS = Path(__file__).parent / "ops"
# What these test happens before a kernel runs.
THE_SAME_FOR_EVERY_SET = [OPS / "test_bad_input.py", OPS / "test_bad_values.py"]
# Sets such as `avx512` and `avx512_vnni` share all their object files but those of the products
# and of attention.
WHAT_DIFFERS_IN_A_FAMILY = [OPS / "test_products.py", OPS / "test_attention.py"]
SAME_BITS = Path(__file__).parent / "llm/test_same_bits.py"


def family(instruction_set):
    return instruction_set.replace("amx", "avx512").partition("_")[0]


def other_instruction_sets():
    details = cpu_details()
    return [x for x in details["instruction_sets"].split(", ") if x != details["instruction_set"]]


def rerun(instruction_set, full):
    related = family(instruction_set) == family(cpu_details()["instruction_set"])
    tests = WHAT_DIFFERS_IN_A_FAMILY if related else [OPS]
    command = [sys.executable, "-m", "pytest", *tests, SAME_BITS]
    command += ["-p", "no:cacheprovider", "--devices", "cpu"]
    command += [f"--ignore={path}" for path in THE_SAME_FOR_EVERY_SET]
    command += ["--skip-slots", str(ATEN_SLOT)]
    command += ["--full"] * full
    environment = os.environ | {"INFINI_CPU_ISA": instruction_set}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def reruns(pytestconfig):
    """All at once, since each spends most of its time in one thread."""
    with ThreadPoolExecutor() as pool:
        full = pytestconfig.getoption("full")
        yield {name: pool.submit(rerun, name, full) for name in other_instruction_sets()}


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", other_instruction_sets())
def test_operators_conform_under(instruction_set, reruns):
    result = reruns[instruction_set].result()
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"CPU instruction set: {instruction_set}\n" in result.stdout
