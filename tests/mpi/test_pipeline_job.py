"""Pipeline stages with a rank in each process."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from infini.llm import Model
from support.checkpoints import edit_json, random_tokens, save_llama, save_tokenizer
from support.serving import COMPLETIONS, ENDLESS, Served, events

GENERATE = ["-m", "infini", "generate", "--raw"]
SERVE = ["-m", "infini", "serve", "--port", 0]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    save_llama(folder, num_hidden_layers=3)
    save_tokenizer(folder)
    edit_json(folder / "config.json", max_position_embeddings=10**6, eos_token_id=[])
    return folder


LOGITS = """
import json, os, sys
import numpy as np
from infini.llm import Model
model = Model.load(sys.argv[1], tp=2, pp=2, cache_tokens=640)
answers = model.generate([[1, 2] * 70 + [i] for i in range(9)], max_new_tokens=30, logprobs=0)
texts = [(each.finish(), each.token_ids) for each in answers]
logits = model.logits(json.loads(sys.argv[2]))
np.savez(f"{sys.argv[3]}/{os.getpid()}", logits=logits, tokens=[ids for _, ids in texts])
"""


def test_every_process_of_two_stages_of_two_gets_the_bits_of_one_stage(
    mpirun, checkpoint, tmp_path
):
    text = random_tokens(600)
    status, _, err = mpirun.run(4, "-c", LOGITS, checkpoint, text, tmp_path)
    assert status == 0, err
    model = Model.load(checkpoint, tp=2)
    answers = model.generate([[1, 2] * 70 + [i] for i in range(9)], max_new_tokens=30)
    tokens = [(each.finish(), each.token_ids)[1] for each in answers]
    results = [np.load(path) for path in tmp_path.glob("*.npz")]
    assert len(results) == 4
    for result in results:
        np.testing.assert_array_equal(result["logits"], model.logits(text))
        assert result["tokens"].tolist() == tokens


def test_two_hosts_generate_what_one_does(two_hosts, mpirun, checkpoint):
    options = ["--max-new-tokens", 24, "--temperature", 1.5, "--seed", 3, "--json"]
    prompts = ["hello " * 150, "again"]
    command = [*GENERATE, "--model", checkpoint, "--pp", 2, *options, *prompts]
    status, out, err = mpirun.run(2, *command, on=two_hosts)
    assert status == 0, err
    model = Model.load(checkpoint)
    expected = model.generate(prompts, raw=True, max_new_tokens=24, temperature=1.5, seed=3)
    assert [json.loads(line)["text"] for line in out.splitlines()] == [e.finish() for e in expected]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pp", 3], "--pp must divide 2, the number of processes that mpirun started, but is 3"),
        (["--pp", 2, "--tp", 2], "--tp must be left out or be 1,"),
    ],
)
@pytest.mark.full
def test_stages_that_do_not_match_the_job_are_refused(mpirun, checkpoint, flags, message):
    status, _, err = mpirun.run(2, *GENERATE, "--model", checkpoint, *flags, "hello")
    assert status != 0
    assert (err.count("infini: error:"), err.count(message)) == (1, 1)


def process_of_rank(rank, leader):
    parent = Path(f"/proc/{leader}/stat").read_text().rpartition(")")[2].split()[1]
    names = {f"{name}={rank}".encode() for name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK")}
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    environments = {int(pid): Path(f"/proc/{pid}/environ").read_bytes() for pid in children}
    return next(pid for pid, text in environments.items() if names & set(text.split(b"\0")))


@pytest.mark.deadline
def test_three_stages_serve_until_the_middle_one_is_lost_and_named(mpirun, checkpoint, monkeypatch):
    def ask(seed):
        server.send(COMPLETIONS, ENDLESS).close()
        body = {"prompt": [seed] * 30, "max_tokens": 20, "seed": seed, "temperature": 1}
        return server.post(COMPLETIONS, body)["choices"][0]["text"]

    model = Model.load(checkpoint)
    expected = [
        model.generate([i] * 30, max_new_tokens=20, seed=i, temperature=1).finish()
        for i in range(8)
    ]
    monkeypatch.setenv("INFINI_CCL_TIMEOUT", "4")
    server = Served(mpirun.start(3, *SERVE, "--model", checkpoint, "--pp", 3))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, range(8))) == expected
    middle = process_of_rank(1, server.pid)
    with server.open(COMPLETIONS, ENDLESS | {"stream": True}) as response:
        os.kill(middle, signal.SIGSTOP)
        start = time.monotonic()
        assert list(events(response))[-2]["error"]["message"].endswith("absent ranks: 1")
        assert time.monotonic() - start < 7
    with suppress(ProcessLookupError):
        os.kill(middle, signal.SIGCONT)
    assert server.process.wait(60) != 0


@pytest.mark.deadline
@pytest.mark.parametrize("asks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_stage_that_is_lost_before_any_request(mpirun, checkpoint, monkeypatch, asks):
    monkeypatch.setenv("INFINI_CCL_TIMEOUT", "3")
    server = Served(mpirun.start(2, *SERVE, "--model", checkpoint, "--pp", 2))
    os.kill(process_of_rank(1, server.pid), signal.SIGSTOP)
    if asks:  # The cache has yet to grow.
        with server.open(COMPLETIONS, ENDLESS) as response:
            assert json.load(response)["error"]["message"].endswith("absent ranks: 1")
    assert b"absent ranks: 1" in server.process.communicate(timeout=60)[1]
    assert server.process.returncode != 0


STALLED = """
import os, signal, sys, types
from infini.llm import Model
model = Model.load(sys.argv[1], tp=2, pp=2)
model.logits([1] * 9)
rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
if rank == 3:  # It stalls once the ranks have agreed on the step.
    agree = model._loop.runner.agree
    model._loop.runner = types.SimpleNamespace(agree=lambda data: (agree(data), signal.pause()))
try:
    model.logits([1] * 9)
except RuntimeError as error:
    if rank == 2:
        print(error, flush=True)
        os._exit(1)
    signal.pause()
"""


@pytest.mark.deadline
@pytest.mark.slow
@pytest.mark.parametrize("transport", ["auto", pytest.param("mpi", marks=pytest.mark.full)])
def test_a_stage_names_its_ranks_as_the_job_does(mpirun, checkpoint, monkeypatch, transport):
    monkeypatch.setenv("INFINI_CCL_TIMEOUT", "4")
    monkeypatch.setenv("INFINI_CCL_TRANSPORT", transport)
    out = mpirun.run(4, "-c", STALLED, checkpoint)[1]
    assert re.search(r"rank 2 waited 4 s .* AllReduce .* absent ranks: 3$", out, re.MULTILINE), out


@pytest.mark.full
def test_stages_end_on_sigterm(mpirun, checkpoint):
    server = Served(mpirun.start(2, *SERVE, "--model", checkpoint, "--pp", 2))
    server.send(COMPLETIONS, ENDLESS).close()
    assert server.post(COMPLETIONS, {"prompt": [1], "max_tokens": 9})["choices"]
    os.kill(server.pid, signal.SIGTERM)
    assert server.process.wait(60) == 0
