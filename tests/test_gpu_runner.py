"""What `make test-gpu` does without a GPU. nvidia-smi and the jobs' commands are stand-ins."""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("tomllib", reason="make test-gpu needs Python 3.11")

from gpu.on_hardware import requirements
from gpu.on_hardware.__main__ import run
from gpu.on_hardware.jobs import Job, Record
from gpu.on_hardware.stages import STAGES, Stages

# Its grandchild has a process group of its own, as a compiler under Ninja does.
TERMINATED = """
import pathlib, sys
from gpu.on_hardware import __main__ as program, jobs
program.WORK = work = pathlib.Path(sys.argv[1])
program.check_machine = lambda _: {"gpus": []}
script = f"set -m; sleep 600 & echo $! > {work}/pid; kill -TERM $PPID; wait"
program.Stages.build = lambda _: [[jobs.Job("build", ("bash", "-c", script))]]
program.main(["--out", str(work / "out")])
"""


def shell(name, script, **options):
    return Job(name, ("sh", "-c", script), **options)


def record_in(folder, seconds=60):
    return Record(folder / "logs", folder / "out", seconds, {"gpus": ["one"]})


def verdicts(folder):
    jobs = json.loads((folder / "out/figures.json").read_text())["jobs"]
    return {name: entry["verdict"] for name, entry in jobs.items()}


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("No devices found.", "needs an NVIDIA GPU.*Nothing was run"),
        ("GPU 0: NVIDIA H100", "torch is missing.*nvcc is 11.8, below 12; compute-sanitizer is"),
    ],
)
def test_it_says_what_is_missing(tmp_path, listing, message):
    for name, output in (
        ("nvidia-smi", listing),
        ("nvcc", "(c) 2005-2022, release 11.8, V11.8.89"),
    ):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\n")
        (tmp_path / name).chmod(0o755)
    result = subprocess.run(
        [sys.executable, "-S", "-m", "tests.gpu.on_hardware"],
        env={"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)},
        cwd=requirements.ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert re.search(message, result.stderr)


def test_the_build_s_packages_must_be_as_new_as_pyproject_says():
    found = requirements.versions(on_gpu=False)
    assert requirements.faults(found) == []
    old = {"nanobind": ("2.12.0", found["nanobind"][1]), "exact": ("3.0", "3.0.0")}
    assert requirements.faults(old) == [f"nanobind is 2.12.0, below {found['nanobind'][1]}"]


@pytest.mark.parametrize(
    ("script", "seconds", "verdict"),
    [
        ("true", 60, "passed"),
        ("exit 5", 60, "collected"),
        ("exit 3", 60, "FAILED"),
        ("sleep 600; true", 0.1, "TIMED OUT"),
    ],
)
def test_a_job_reports_how_it_ended(tmp_path, capsys, script, seconds, verdict):
    job = shell("a job", script, seconds=seconds, collected_status=5)
    assert record_in(tmp_path).run([job]) == [job] * verdict.isupper()
    assert f"== a job: {verdict} within" in capsys.readouterr().out


def test_stages_keep_their_order_and_each_leaves_the_results_so_far(tmp_path):
    stages = SimpleNamespace(
        build=lambda: [[shell("a", "echo '[7]'; echo said >&2", prints_figures=True)]],
        selftest=lambda: [[shell("b", f"cp -r {tmp_path}/out {tmp_path}/then; exit 1")]],
        conformance=lambda: [[shell("c", "exit 1", failure="skips")], [shell("skipped", "true")]],
        aten=lambda: [[shell("d", "true")]],
    )
    assert run(record_in(tmp_path), stages, ["aten", "conformance", "selftest", "build"]) == ["b"]
    assert verdicts(tmp_path) == {"a": "passed", "b": "FAILED", "c": "FAILED", "d": "passed"}
    assert sorted(x.name for x in (tmp_path / "then").iterdir()) == ["figures.json", "logs.tar.gz"]
    early = json.loads((tmp_path / "then/figures.json").read_text())
    assert (early["gpus"], early["jobs"]["a"]["figures"]) == (["one"], [7])
    with tarfile.open(tmp_path / "then/logs.tar.gz") as archive:
        assert archive.extractfile("logs/a.log").read() == b"said\n"


def test_a_failed_build_stops_the_run(tmp_path):
    stages = SimpleNamespace(build=lambda: [[shell("a", "exit 1", failure="stops")]])
    assert run(record_in(tmp_path), stages, STAGES) == ["a"]


def test_the_deadline_ends_one_job_and_starts_no_other(tmp_path):
    stages = SimpleNamespace(build=lambda: [[shell("a", "sleep 600")], [shell("b", "true")]])
    record = record_in(tmp_path, 0.5)
    assert run(record, stages, ["build"]) == ["a", "b"]
    assert verdicts(tmp_path)["b"] == "NOT RUN"


def test_sigterm_ends_every_child_and_leaves_the_results(tmp_path):
    command = [sys.executable, "-c", TERMINATED, tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (1, b"Stopped by SIGTERM.\n")
    assert verdicts(tmp_path) == {"build": "INTERRUPTED"}
    status = Path("/proc", (tmp_path / "pid").read_text().strip(), "stat")
    assert not status.exists() or ") Z " in status.read_text()


def test_every_file_of_gpu_tests_that_needs_no_stand_in_has_a_stage(tmp_path):
    stages = Stages("nvidia", 2, tmp_path, lambda _: "figures")
    jobs = [job for name in STAGES for each in getattr(stages, name)() for job in each]
    staged = {requirements.ROOT / word for job in jobs for word in job.command}
    left_out = set(requirements.ROOT.glob("tests/gpu/test_*.py")) - staged
    emulated = {"emulator", "grids", "runtime", "smoke", "streams_and_errors"}
    assert {path.stem.removeprefix("test_") for path in left_out} == emulated


def test_the_optional_backend_is_built_after_all_the_native_tests(tmp_path):
    stages = Stages("nvidia", 2, tmp_path, lambda _: "figures")
    names = [job.name for name in STAGES for each in getattr(stages, name)() for job in each]
    assert all("ATen" in name for name in names[names.index("ATen backend") :])
