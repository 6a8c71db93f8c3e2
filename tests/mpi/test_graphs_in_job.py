"""The processes of a job on GPUs all replay a decode step, or none does."""

import json

import pytest
from infini.llm import Model
from support.device_models import save_bf16_model
from support.device_ranks import LIBRARIES

PROGRAM = """
import contextlib, json, os, sys
from pathlib import Path
from infini.llm import Model
tests, libraries, folder, device, failing = sys.argv[1:]
sys.path.insert(0, tests)
from support.standin import Standin

standin, model = Standin(Path(libraries)), Model.load(folder, device, 2)
fails = failing and os.environ["PMI_RANK"] == "1"
with standin.failing(failing, 999) if fails else contextlib.nullcontext():
    generation = model.generate([1, 2, 3], max_new_tokens=6, temperature=0)
    generation.finish()
report = [generation.token_ids, standin.counters()["graph launches"], standin.take_faults()]
sys.stdout.write(json.dumps(report) + "\\n")
"""


@pytest.mark.parametrize("mpirun", ["mpich"], indirect=True)
# Of five decode steps, the first is never captured. Collectives through the host cannot be.
@pytest.mark.parametrize(("case", "replays"), [("plain", 4), ("one_fails", 3), ("over_mpi", 0)])
def test_processes_replay_alike(
    standin, mpirun, device, case, replays, monkeypatch, tmp_path, request
):
    folder = save_bf16_model(tmp_path / "model")
    expected = Model.load(folder, device, 2).generate([1, 2, 3], max_new_tokens=6, temperature=0)
    expected.finish()

    monkeypatch.setenv("STANDIN_CCL_FOLDER", str(tmp_path))
    if case == "over_mpi":
        monkeypatch.setenv("INFINI_CCL_TRANSPORT", "mpi")
    failing = LIBRARIES[device].runtime_prefix + "GraphInstantiate" if case == "one_fails" else ""
    tests = request.config.rootpath / "tests"
    status, out, err = mpirun.run(2, "-c", PROGRAM, tests, standin.folder, folder, device, failing)
    assert status == 0, err
    assert list(map(json.loads, out.splitlines())) == [[expected.token_ids, replays, []]] * 2
