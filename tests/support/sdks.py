"""The names and codes of each vendor's runtime, for the tests in tests/sdk_backends."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from infini import rt

from support.runtime_calls import on_device


@dataclass(frozen=True)
class Sdk:
    # The libraries that the backend links.
    libraries: set
    # The setting that names its folder, and advice that the build gives if that is wrong.
    root_setting: str
    advice: str
    # Functions
    prefix: str
    wait_for_device: str
    wait_for_stream: str
    wait_for_event: str
    queue_wait: str
    queue_copy: str
    create_stream: str
    # Error codes, and how a message spells one.
    no_memory: int
    unsupported: int
    invalid: int
    internal: int
    spelling: str


SDKS = {
    "ascend": Sdk(
        libraries={
            "libascendcl.so",
            "libnnopbase.so",
            *(f"libopapi_{part}.so" for part in ("math", "nn", "transformer")),
            "libruntime.so",
        },
        root_setting="ASCEND_HOME_PATH",
        advice="set_env.sh",
        prefix="aclrt",
        wait_for_device="aclrtSynchronizeDevice",
        wait_for_stream="aclrtSynchronizeStream",
        wait_for_event="aclrtSynchronizeEvent",
        queue_wait="aclrtStreamWaitEvent",
        queue_copy="aclrtMemcpyAsync",
        create_stream="aclrtCreateStream",
        no_memory=207001,
        unsupported=207000,
        invalid=107000,
        internal=507899,
        spelling="code {}",
    ),
    "cambricon": Sdk(
        libraries={"libcnrt.so", "libcnnl.so"},
        root_setting="NEUWARE_HOME",
        advice="NEUWARE_HOME",
        prefix="cnrt",
        wait_for_device="cnrtSyncDevice",
        wait_for_stream="cnrtQueueSync",
        wait_for_event="cnrtWaitNotifier",
        queue_wait="cnrtQueueWaitNotifier",
        queue_copy="cnrtMemcpyAsync_V3",
        create_stream="cnrtQueueCreate",
        no_memory=100100,
        unsupported=100050,
        invalid=100006,
        internal=632015,
        spelling="cnrtError{}",
    ),
}


@pytest.fixture(autouse=True)
def on_device_0(request):
    """The current device belongs to the thread, so one test's choice would reach the next."""
    with on_device(0) if "standin" in request.fixturenames else contextlib.nullcontext():
        yield


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def ones(device):
    return rt.Tensor.from_dlpack(np.ones((2, 64), np.float32)).to(device)


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def python_output(*arguments, **environment):
    process = python(*arguments, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout
