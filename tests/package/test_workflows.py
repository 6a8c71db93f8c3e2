"""The matrix of self-hosted runners, from its config file to the command that a runner gets."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / ".github/accelerators.toml"
WORKFLOWS = {p.stem: yaml.safe_load(p.read_text()) for p in ROOT.glob(".github/workflows/*.y*ml")}
JOBS = WORKFLOWS["accelerators"]["jobs"]
PLATFORMS = {"ascend", "cambricon", "hygon", "iluvatar", "metax", "moore", "nvidia"}


def run_step(step, folder, **environment):
    """As a runner does."""
    command = ["bash", "-e", "-c", step["run"]]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    for name in (".ci/run-accelerator", ".github/matrix.py", "CMakeLists.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
        (tmp_path / name).chmod((ROOT / name).stat().st_mode)
    return tmp_path


@pytest.fixture
def plan(checkout):
    """Runs the workflow's first job on a config; gives its output, or None, and its errors."""

    def run(text, encoding="utf-8"):
        (checkout / ".github/accelerators.toml").write_bytes(text.encode(encoding))
        output, search_path = checkout / "output", f"{Path(sys.executable).parent}:{os.defpath}"
        result = run_step(
            JOBS["plan"]["steps"][-1], checkout, GITHUB_OUTPUT=output, PATH=search_path
        )
        assert output.exists() == (result.returncode == 0)
        jobs = re.fullmatch("jobs=(.*)\n", output.read_text())[1] if output.exists() else None
        return jobs, result.stderr

    return run


@pytest.fixture
def run_job(checkout, plan):
    """Runs the one job of a config, with a `make` that prints what it was given."""
    (checkout / "bin").mkdir()
    write_program(checkout / "bin/make", 'printf "%s\\n" "$PWD" "$CMAKE_ARGS" "$@"')
    write_program(checkout / "bin/python3", 'echo python3 "$@"')

    def run(text):
        (job,) = json.loads(plan(text)[0])
        step = JOBS["test"]["steps"][-1]
        keys = {name: re.search(r"matrix\.(\w+)", value)[1] for name, value in step["env"].items()}
        values = {name: job[key] for name, key in keys.items()}
        return run_step(step, checkout, PATH=f"{checkout}/bin:{os.defpath}", **values)

    return run


def with_runners(labels):
    return re.sub(r"(?m)^runner = .*", f"runner = {json.dumps(labels)}", CONFIG.read_text())


def test_the_committed_config_is_valid(plan):
    jobs, errors = plan(CONFIG.read_text())
    assert jobs is not None, errors


@pytest.mark.parametrize("text", ["", "[ascend]", with_runners([])], ids=["empty", "bare", "off"])
def test_without_a_runner_the_job_is_skipped(plan, text):
    jobs, _ = plan(text)
    assert JOBS["test"]["if"] == f"needs.plan.outputs.jobs != '{jobs}'"


def test_each_accelerator_gets_a_job_once_its_runner_is_named(plan):
    jobs = json.loads(plan(with_runners(["lab", "self-hosted"]))[0])
    assert {job["platform"] for job in jobs} >= PLATFORMS
    used = set(re.findall(r"matrix\.(\w+)", json.dumps(JOBS["test"])))
    for job in jobs:
        assert job["runner"] == ["self-hosted", "lab"]
        assert set(job) == used


def test_a_config_saved_on_windows_gives_the_same_job(plan):
    text = "[moore]\r\nrunner = []\r\n[metax]\r\nrunner = ['c500']\r\ntimeout_minutes = 30\r\n"
    job = {"platform": "metax", "runner": ["self-hosted", "c500"], "timeout_minutes": 30}
    assert json.loads(plan(text, "utf-8-sig")[0]) == [job | {"setup": "", "python": "python3"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ascend", "Expected ']'"),
        ("[ascend]\n[ascend]", "twice"),
        ("[cuda]", "a table must be one of nvidia, "),
        ("[cpu]", "not 'cpu'"),
        ("ascend = 'lab'", "ascend must be a table, but is 'lab'"),
        ("[ascend]\nrunners = []", "but has 'runners'"),
        ("[ascend]\nrunner = 'lab'", "ascend.runner must be a list of labels"),
        ("[ascend]\nrunner = ['a, b']", "but is ['a, b']"),
        ("[ascend]\nrunner = ['']", "ascend.runner must be"),
        ("[ascend]\nrunner = [910]", "ascend.runner must be"),
        ("[ascend]\nsetup = 'source env.sh'", "ascend.setup must be a script's absolute path"),
        ('[ascend]\nsetup = "/env.sh\\njobs=[]"', "ascend.setup must be"),
        ("[ascend]\npython = ''", "ascend.python must be"),
        ("[ascend]\npython = 'python3 -E'", "ascend.python must be"),
        ("[ascend]\ntimeout_minutes = 0", "from 1 to 7200, but is 0"),
        ("[ascend]\ntimeout_minutes = true", "ascend.timeout_minutes must be"),
    ],
)
def test_a_bad_config_fails_with_its_cause(plan, text, message):
    jobs, errors = plan(text)
    assert jobs is None
    assert errors.startswith(".github/accelerators.toml: ")
    assert message in errors


def test_a_job_sources_the_setup_script_then_builds_and_tests_its_platform(checkout, run_job):
    setup = checkout / "set_env.sh"
    setup.write_text('cd /\nPLATFORM=other\nexport CMAKE_ARGS="-DSDK=$UNSET$#"\nfalse\n')
    result = run_job(f"[ascend]\nrunner = ['lab']\nsetup = '{setup}'")
    assert result.stdout.splitlines() == [
        "python3 -m venv --system-site-packages .venv",
        str(checkout),
        "-DSDK=0 -DWITH_ASCEND=ON",
        "test",
        "PYTEST_ARGS=--numprocesses 0 --devices ascend",
    ]


def test_paths_in_the_config_stay_text(checkout, run_job):
    folder = checkout / 'a "b" $(touch ran); `touch ran` ${{ github.ref }}'
    folder.mkdir()
    write_program(folder / "env.sh", "echo sourced")
    write_program(folder / "python", "echo chosen")
    paths = f"setup = '{folder}/env.sh'\npython = '{folder}/python'"
    result = run_job(f"[hygon]\nrunner = ['lab']\n{paths}")
    assert result.stdout.splitlines()[:2] == ["sourced", "chosen"]
    assert not (checkout / "ran").exists()


def test_a_missing_setup_script_fails_the_job(checkout, run_job):
    result = run_job(f"[hygon]\nrunner = ['lab']\nsetup = '{checkout}/absent.sh'")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"no setup script at {checkout}/absent.sh" in result.stderr


@pytest.mark.parametrize("name", WORKFLOWS)
def test_no_fork_reaches_a_self_hosted_runner_and_no_expression_a_shell(name):
    jobs = WORKFLOWS[name]["jobs"].values()
    if not all(str(job["runs-on"]).startswith("ubuntu-") for job in jobs):
        triggers = WORKFLOWS[name][True]  # YAML 1.1 reads `on` as a boolean.
        assert set(triggers) <= {"push", "schedule", "workflow_dispatch"}
    assert not [step for job in jobs for step in job["steps"] if "${{" in step.get("run", "")]
