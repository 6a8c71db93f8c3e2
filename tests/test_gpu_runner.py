"""What `make test-gpu` does without a GPU. nvidia-smi and the stages' commands are stand-ins."""

import re
import subprocess
import sys

import pytest
from gpu import on_hardware


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(on_hardware, "WORK", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("No devices found.", "needs an NVIDIA GPU.*Nothing was run"),
        ("GPU 0: NVIDIA H100", "downloads nothing.* lacks: .*torch.*nvcc, compute-sanitizer"),
    ],
)
def test_it_says_what_is_missing(tmp_path, listing, message):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    result = subprocess.run(
        [sys.executable, "-S", on_hardware.__file__],
        env={"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert re.search(message, result.stderr)


@pytest.mark.parametrize(
    ("script", "seconds", "verdict"),
    [("true", 60, "passed"), ("exit 3", 60, "FAILED"), ("sleep 600; true", 0.1, "TIMED OUT")],
)
def test_a_stage_reports_how_it_ended(work, capsys, script, seconds, verdict):
    stage = on_hardware.Stage("a stage", ("sh", "-c", script), seconds)
    assert on_hardware.run(stage) == ["a stage"] * (verdict != "passed")
    assert f"== a stage: {verdict} within" in capsys.readouterr().out
    assert (work / "a-stage.log").exists()


def test_every_stage_names_tests_that_exist():
    words = [word for each in on_hardware.rounds(True) for stage in each for word in stage.command]
    paths = [on_hardware.ROOT / word for word in words if "tests/" in str(word)]
    assert paths
    assert [path for path in paths if not path.exists()] == []


def test_every_file_of_gpu_tests_that_needs_no_stand_in_has_a_stage():
    words = [word for each in on_hardware.rounds(True) for stage in each for word in stage.command]
    staged = {on_hardware.ROOT / word for word in words}
    left_out = set(on_hardware.ROOT.glob("tests/gpu/test_*.py")) - staged
    emulated = {"emulator", "runtime", "smoke", "streams_and_errors"}
    assert {path.stem.removeprefix("test_") for path in left_out} == emulated
