import io
import os
import signal
import subprocess
import sys

import pytest
from infini._cli import main
from support.checkpoints import save_endless_model


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return save_endless_model(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture
def run(capfd):
    """Runs the command in this process; gives its status, stdout and stderr."""

    def run(*arguments):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_request:
            status = exit_request.code
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.fixture
def start():
    """Starts the command as a process, with pipes."""
    processes = []

    def start(*arguments, stdin=subprocess.PIPE, **environment):
        command = [sys.executable, "-m", "infini", *map(str, arguments)]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A background job ignores Ctrl-C, and its children would too unless it has a handler.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        signal.signal(signal.SIGINT, previous)
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
