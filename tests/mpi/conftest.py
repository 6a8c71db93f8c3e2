"""Jobs under both MPIs. Their traffic stays on loopback, or in namespaces that a test made."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from infini import _core
from support import require_system_package
from support.mpi import PACKAGES, require_mpi

from benchmarks.hosts import NamespaceError, hosts, launcher_command


class Launcher:
    def __init__(self, family):
        self.family = family
        self.processes = []

    def start(self, ranks, *arguments, on=None):
        """Starts `python *arguments` on each rank."""
        command = on.launcher(self.family) if on else launcher_command(self.family)
        command += ["-n", ranks, sys.executable, *arguments]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        # A background job ignores Ctrl-C, and its children would too unless it has a handler.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.processes.append(subprocess.Popen(list(map(str, command)), env=environment, **pipes))
        signal.signal(signal.SIGINT, previous)
        return self.processes[-1]

    def run(self, ranks, *arguments, stdin=None, **options):
        """Gives the job's status, stdout and stderr."""
        process = self.start(ranks, *arguments, **options)
        out, err = process.communicate(stdin, timeout=90)
        return process.returncode, out.decode(), err.decode()

    def check(self, ranks, libraries, *scenarios, **options):
        """Every rank must pass these scenarios of rank.py."""
        program = Path(__file__).with_name("rank.py")
        status, out, err = self.run(ranks, program, libraries, *scenarios, **options)
        assert (status, out.count("passed\n")) == (0, ranks), out + err


@pytest.fixture(params=PACKAGES)
def mpirun(request):
    require_mpi(request.param)
    launcher = Launcher(request.param)
    yield launcher
    for process in launcher.processes:
        with process:
            # The launcher ends its ranks.
            process.terminate()


@pytest.fixture
def two_hosts():
    require_system_package(shutil.which("ip"), "iproute2")
    try:
        with hosts(2) as made:
            yield made
    except NamespaceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def libraries():
    return Path(_core.__file__).parent / "lib"
