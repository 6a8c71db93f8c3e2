import os
import signal
import subprocess
import sys

import pytest
from infini._cli import main
from support.checkpoints import edit_json, save_llama, save_tokenizer


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A model with no stop token and a long context, so that it can write on and on."""
    folder = tmp_path_factory.mktemp("checkpoint")
    save_llama(folder)
    save_tokenizer(folder)
    edit_json(folder / "config.json", max_position_embeddings=10**6, eos_token_id=[])
    return folder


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
def start():
    """Starts the command as a process, with pipes."""
    processes = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "infini", *map(str, arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        # A background job ignores Ctrl-C, and its children would too unless it has a handler.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        processes.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        signal.signal(signal.SIGINT, previous)
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
