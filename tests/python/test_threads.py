"""The thread count, and when calls give up the GIL."""

import subprocess
import sys
import threading
import weakref

import infini
import numpy as np
import pytest
import torch
from infini import ops

LONG = 2**20


def test_the_thread_count_is_read_and_set():
    before = infini.get_num_threads()
    try:
        infini.set_num_threads(3)
        for count in (0, -1, 1025, 2**40):
            with pytest.raises(ValueError, match=f"count must be from .* {count}"):
                infini.set_num_threads(count)
        with pytest.raises(TypeError, match="count must be an integer, but is float"):
            infini.set_num_threads(2.0)
        assert infini.get_num_threads() == 3
    finally:
        infini.set_num_threads(before)


def runs_meanwhile(call, action=lambda: None):
    """Whether another thread gets to run `action` while this one repeats `call`."""
    start, done = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (start.wait(), action(), done.set()))
    interval = sys.getswitchinterval()
    # From here on, threads switch only where one gives up the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        start.set()
        return any(call() or done.is_set() for _ in range(20_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize(("size", "released"), [(1, False), (LONG, True)])
def test_only_long_work_gives_up_the_gil(size, released):
    x = np.zeros(size, np.float32)
    assert runs_meanwhile(lambda: ops.add(x, x, x)) is released


def test_memory_outlives_a_swap_of_storage_during_the_call():
    x, other = torch.zeros(LONG), torch.zeros(LONG)
    storage, alive = weakref.ref(x.untyped_storage()), []

    def swap():
        x.data = other
        alive.append(storage() is not None)

    assert runs_meanwhile(lambda: ops.add(x, x, x), swap)
    assert alive == [True]
    assert storage() is None


EXIT_PROGRAM = f"""
import threading, infini
x, started = infini.rt.Tensor({LONG}), threading.Event()
def work():
    while True:
        infini.ops.add(x, x, x)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_is_in_a_call():
    result = subprocess.run([sys.executable, "-c", EXIT_PROGRAM], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
