import functools
import json
import platform
import subprocess
import sys
from dataclasses import is_dataclass

import infini
import infini.rt
import numpy as np
import pytest
from infini._cli import selftest_cases, selftest_models
from infini.llm import _families
from infini.llm._files.settings import Settings
from infini.llm._specs import layers
from support.coverage import ATEN_SLOT, served
from support.dtypes import ALL

WITHOUT_TEST_TOOLS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pytest", "hypothesis"]))
from infini._cli import main
sys.exit(main(sys.argv[1:]))
"""
cached_reference = functools.cache(selftest_cases.reference_results)


@pytest.fixture
def selftest(run, monkeypatch):
    """Runs the command on the operators named, and on the first few models."""

    def selftest(*operators, models=0):
        configs = dict(list(selftest_models.CONFIGS.items())[:models])
        monkeypatch.setattr(selftest_models, "CONFIGS", configs)
        calls = {name: selftest_cases.CALLS[name] for name in operators}
        monkeypatch.setattr(selftest_cases, "CALLS", calls)
        monkeypatch.setattr(selftest_cases, "reference_results", cached_reference)
        return run("selftest")

    return selftest


def test_it_passes_and_covers_all_that_the_device_serves(device, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TEST_TOOLS, "selftest", "--device", device, "--json"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stderr) == (0, "")
    report = json.loads(process.stdout)
    assert report["passed"]
    assert len(report["models"]) == 2 * len(selftest_models.CONFIGS) + 2
    covered = {(device, x["operator"], x["slot"], x["dtype"]) for x in report["results"]}
    # Hiding PyTorch disables the ATen backend.
    native = {x for x in served() if x[0] == device and x[2] != ATEN_SLOT}
    # Cambricon also moves a few dtypes that it has no arithmetic for.
    dtypes = infini.rt.capabilities(device).dtypes if device == "cambricon" else ALL
    assert covered == {x for x in native if x[3] in dtypes}


def test_the_table_has_versions_the_device_and_a_row_for_each_slot(selftest):
    status, out, _ = selftest("cast")
    assert status == 0
    assert out.startswith(f"| Infini Stack | {infini.__version__} |\n|---|---|\n")
    assert "\n| Device | cpu:0, " in out
    baseline = "portable" if platform.machine() == "x86_64" else "neon"
    assert f"\n| Reference | cpu, native kernels, {baseline} instruction set |" in out
    [row] = [line for line in out.splitlines() if line.startswith("| cast | 0 |")]
    assert "bfloat16" in row
    assert row.endswith("| 0 | ok |")


def nudge(out):
    out.numpy().flat[-1] += 1 if "int" in out.dtype else 0.01


def spoil(out):
    out.numpy().flat[0] = np.nan


def crash(_):
    raise RuntimeError("the device | fell\nover")


@pytest.mark.parametrize(
    ("dtype", "fault", "message"),
    [
        ("float32", nudge, "is off by"),
        ("int64", nudge, "is off by"),
        ("float16", spoil, "is not finite"),
        ("float32", crash, r"the device \| fell over"),
    ],
)
def test_one_wrong_element_fails_it(selftest, monkeypatch, dtype, fault, message):
    right = infini.ops.add

    def wrong(**arguments):
        right(**arguments)
        if arguments["out"].dtype == dtype:
            fault(arguments["out"])

    monkeypatch.setattr(infini.ops, "add", wrong)
    status, out, err = selftest("add", "mul")
    assert status == 1
    assert err == "infini: error: cpu:0 disagrees with the reference in add\n"
    [row] = [line for line in out.splitlines() if line.startswith("| add | 0 |")]
    assert f"**FAILED** {dtype}: " in row
    assert message in row


def test_the_models_have_every_kind_of_layer():
    def kinds_in(spec):
        parts = spec if isinstance(spec, tuple) else getattr(spec, "__dict__", {}).values()
        return {type(spec)}.union(*map(kinds_in, parts))

    configs = selftest_models.CONFIGS.values()
    stacks = tuple(_families.describe(Settings("config", config)) for config in configs)
    kinds = {
        x for x in vars(layers).values() if is_dataclass(x) and x.__module__ == layers.__name__
    }
    assert len(kinds) > 5
    assert kinds - kinds_in(stacks) == set()


@pytest.mark.parametrize(("rows", "phase"), [(slice(35), "prompt"), (slice(35, None), "decoding")])
def test_wrong_logits_in_either_phase_fail_it(selftest, monkeypatch, rows, phase):
    right = selftest_models._logits

    def wrong(*arguments):
        logits = right(*arguments)
        logits[rows] *= 1.2
        return logits

    monkeypatch.setattr(selftest_models, "_logits", wrong)
    status, out, err = selftest("add", models=1)
    assert status == 1
    assert err.endswith("the reference in the model with attention and MLP\n")
    assert out.count(f"**FAILED** the {phase} is off by") == 4


def test_an_unknown_device_is_an_error(run):
    status, out, err = run("selftest", "--device", "abacus")
    assert (status, out) == (1, "")
    assert "abacus" in err
