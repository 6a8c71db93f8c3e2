"""What a rank sends for an all-reduce among many, and the order of its sum."""

import math
import os
import subprocess
from pathlib import Path

import pytest
from support.mpi import require_mpi

from benchmarks.hosts import launcher_command

SMALL, MEDIUM, LARGE = [4, 1024], [4096, 16384], [1 << 20, (4 << 20) + 12]


@pytest.fixture(scope="module")
def program(libraries, tmp_path_factory):
    """For Open MPI, since so many of MPICH's processes would spin on few cores."""
    require_mpi("openmpi")
    path = tmp_path_factory.mktemp("traffic") / "traffic"
    command = ["mpicxx.openmpi", "-O1", "-rdynamic", Path(__file__).with_name("traffic.cc")]
    command += [f"-I{libraries.parent / 'include'}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.run([*command, "-DOMPI_SKIP_MPICXX", "-linfiniccl", "-o", path], check=True)
    return path


@pytest.mark.parametrize("ranks", [11, 16, pytest.param(64, marks=pytest.mark.full)])
def test_small_calls_take_log_n_messages_and_large_ones_twice_their_bytes(program, ranks):
    sizes = [*SMALL, *MEDIUM, *LARGE]
    command = [*launcher_command("openmpi"), *map(str, ["-n", ranks, program, *sizes])]
    environment = os.environ | {"INFINI_CCL_TRANSPORT": "mpi"}
    lines = subprocess.check_output(command, env=environment, text=True, timeout=300).splitlines()
    steps = math.ceil(math.log2(ranks))
    for size, line in zip(sizes, lines, strict=True):
        messages, sent, wrong = map(int, line.split())
        print(f"{ranks} ranks, {size} B: {messages} messages, {sent / size:.2f} times the buffer")
        assert wrong == 0
        if size in LARGE:
            assert 1.8 * size < sent < 2.02 * size
        else:
            assert messages in ([steps] if size in SMALL else [steps, 2 * steps])
