"""The collectives of a job, against NumPy. The scenarios are in rank.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import infini
import pytest
from support import require_system_package

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def run_alone(libraries, **environment):
    command = [sys.executable, HERE / "rank.py", libraries, "alone"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_without_a_launcher_the_job_is_one_process_and_loads_no_mpi(libraries):
    result = run_alone(libraries)
    assert result.stdout == "passed\n", result.stderr


@pytest.mark.parametrize(
    ("variable", "option", "package"),
    [("OMPI_COMM_WORLD_SIZE", "OMPI", "libopenmpi-dev"), ("PMI_SIZE", "MPICH", "libmpich-dev")],
)
def test_a_launcher_without_its_backend_says_how_to_add_it(
    libraries, tmp_path, variable, option, package
):
    absent = shutil.ignore_patterns(f"*-{option.lower()}.so")
    copy = shutil.copytree(libraries, tmp_path / "lib", ignore=absent)
    error = run_alone(copy, **{variable: "2"}).stderr
    assert "('Init', 8," in error
    assert f"(Debian: {package}) and build again with WITH_{option}=ON" in error


def test_two_ranks_in_a_program_that_never_calls_init(mpirun, libraries):
    scenarios = ["over_mpi", "over_shared_memory", "both_init_calls", "without_shared_memory"]
    mpirun.check(2, libraries, *scenarios)


@pytest.mark.deadline
def test_three_ranks_and_their_faults(mpirun, libraries):
    mpirun.check(3, libraries, "over_mpi", "faults")


PYTHON_PROGRAM = """
import numpy as np
from infini import ccl

with ccl.Communicator.init_job() as comm:
    values = np.full(4, comm.rank + 1.0)
    comm.all_reduce(values)
assert values.tolist() == [3] * 4
(other,) = ccl.Communicator.init_all(["cpu"] * 2)
other.all_reduce(values)
ccl.finalize()
print(f"sum {values[0]};")
"""


def test_the_python_interface_spans_the_job(mpirun):
    status, out, err = mpirun.run(2, "-c", PYTHON_PROGRAM)
    assert (status, out.count("sum 6.0;")) == (0, 2), err


def test_mpi_that_the_program_started_is_left_running(mpirun, libraries):
    mpirun.check(2, libraries, "with_the_programs_mpi")


@pytest.mark.full
@pytest.mark.parametrize("scenario", ["killed", "never_finalised"])
def test_a_lost_rank_ends_the_job(mpirun, libraries, scenario):
    status, out, err = mpirun.run(2, HERE / "rank.py", libraries, scenario)
    assert status != 0
    assert "passed" not in out
    assert scenario == "killed" or "other processes to finalise" in err


@pytest.mark.slow
@pytest.mark.deadline
def test_five_ranks_and_their_relays(mpirun, libraries):
    mpirun.check(5, libraries, "over_mpi", "faults")


@pytest.mark.full
def test_five_ranks_in_shared_memory(mpirun, libraries):
    mpirun.check(5, libraries, "over_shared_memory")


@pytest.mark.full
def test_a_count_beyond_31_bits_takes_little_memory(mpirun, libraries):
    mpirun.check(2, libraries, "beyond_31_bits")


@pytest.fixture(scope="session")
def libraries_with_device(libraries, tmp_path_factory):
    require_system_package(shutil.which("c++"), "g++")
    copy = shutil.copytree(libraries, tmp_path_factory.mktemp("device") / "lib")
    command = ["c++", "-std=c++20", "-shared", "-fPIC", HERE / "strict_device.cc"]
    command += [f"-I{libraries.parent / 'include'}", f"-I{ROOT / 'src'}", f"-L{copy}", "-linfinirt"]
    command += [f'-DINFINI_VERSION="{infini.__version__}"']
    subprocess.run([*command, "-o", copy / "infini/libinfini-backend-nvidia.so"], check=True)
    return copy


def test_device_buffers_are_staged_in_stream_order(mpirun, libraries_with_device):
    ranks, transport = (3, "over_mpi") if mpirun.family == "mpich" else (2, "over_shared_memory")
    mpirun.check(ranks, libraries_with_device, "on_device", transport)


def test_two_hosts(two_hosts, mpirun, libraries):
    mpirun.check(2, libraries, "across_hosts", "finalised_while_one_polls", on=two_hosts)
