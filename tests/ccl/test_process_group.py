"""The backend "infini" of torch.distributed. Importing torch is slow, so checks share one job."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("process_group_checks.py")
CHECKS = re.findall(r"^def (check_\w+)", SCRIPT.read_text(), re.MULTILINE)


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    launcher += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    return subprocess.run(
        [*launcher, *arguments],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.full)])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    finished = torchrun(request.param, SCRIPT, folder)
    assert finished.returncode == 0, finished.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(request.param)]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.deadline
def test_under_torchrun(job, check):
    failures = [results[check] for results in job if results[check] is not None]
    assert not failures, failures[0]


@pytest.mark.full
def test_the_example_prints_the_same_with_gloo():
    example = Path(__file__).parents[2] / "examples/ddp.py"
    ours, theirs = (torchrun(2, example, f"--backend={name}") for name in ("infini", "gloo"))
    assert ours.stdout.startswith("loss "), ours.stderr
    assert ours.stdout == theirs.stdout


@pytest.mark.full
def test_ranks_on_two_hosts_are_all_refused(tmp_path):
    elsewhere = ["unshare", "--map-current-user", "--net"]
    if subprocess.run([*elsewhere, "true"], capture_output=True).returncode != 0:
        pytest.skip("network namespaces cannot be made here")
    code = (
        "import sys, infini.torch, torch.distributed as dist\n"
        "dist.init_process_group('infini', sys.argv[1], rank=int(sys.argv[2]), world_size=2)"
    )
    ranks = [
        subprocess.Popen(
            [*prefix, sys.executable, "-c", code, (tmp_path / "store").as_uri(), str(rank)],
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, prefix in enumerate(([], elsewhere))
    ]
    for rank in ranks:
        assert re.search("cannot serve this group: rank 1.*host", rank.communicate(timeout=120)[1])
