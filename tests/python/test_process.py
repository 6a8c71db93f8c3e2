"""What the operators do to the process that hosts them. Each test starts a fresh one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import os, time
import infini, numpy as np
from infini import ops

def threaded_work():
    x = np.ones((256, 256), np.float32)
    out = np.empty_like(x)
    ops.matmul(x, x, out)
    assert (out == 256).all()

def thread_count():
    return len(os.listdir("/proc/self/task"))
"""


def run(program):
    environment = os.environ | {"INFINI_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result.stdout


EVER_NEW_SHAPES = """
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")

source, target = np.ones((2, 2**20), np.float32)
target[:] = 0

def call(i):
    # Each `i` has a shape and strides of its own.
    shape, strides = (1 + i % 7, 1 + i // 7 % 23), (4 * (32 + i // 161), 4)
    x, y = (np.ndarray(shape, np.float32, memory, 0, strides) for memory in (source, target))
    square = np.ndarray((shape[1], shape[1]), np.float32, source, 0, strides)
    match i % 8:
        case 0: ops.add(x, x, y)
        case 1: ops.rms_norm(x, x[0], y)
        case 2: ops.linear(x, square, None, y)
        case 3: ops.softmax(x, 0, None, y)
        case 4: ops.scaled_dot_product_attention(x, x, x, y)
        case 5: ops.cat([y[::-1]], 0, y)
        case 6: ops.Silu(x, y)(x, y)
        case 7:
            try:
                ops.tril(x[0], i, y)
            except ValueError:
                pass

for i in range(5000):
    call(i)
before = resident()
for i in range(5000, 5000 + {calls}):
    call(i)
print(resident() - before)
"""


@pytest.mark.parametrize("calls", [50_000, pytest.param(10**6, marks=pytest.mark.full)])
def test_calls_with_ever_new_shapes_leave_memory_flat(calls):
    assert int(run(PRELUDE + EVER_NEW_SHAPES.format(calls=calls))) < 2**18


FORK = """
threaded_work()
assert thread_count() > 1
if os.fork() == 0:
    threaded_work()
    os._exit(0 if thread_count() > 1 else 1)
threaded_work()
assert os.wait()[1] == 0
"""


def test_a_child_forked_after_threads_started_gets_its_own():
    run(PRELUDE + FORK)


IDLE = """
def states():
    for task in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with open(f"/proc/self/task/{task}/status") as file:
            yield task, [line for line in file if "State:" in line or "ctxt_switches" in line]

threaded_work()
assert thread_count() > 1
for _ in range(100):
    before = dict(states())
    time.sleep(0.2)
    if dict(states()) == before and all("sleeping" in lines[0] for lines in before.values()):
        break
else:
    raise SystemExit(f"the workers never rest: {before}")
"""


def test_idle_threads_sleep_and_are_never_woken():
    run(PRELUDE + IDLE)


def test_no_openmp_runtime_is_loaded():
    maps = run(PRELUDE + "threaded_work()\nprint(open('/proc/self/maps').read())")
    libraries = {Path(word).name for word in maps.split() if ".so" in word}
    assert any(name.startswith("libinfini-cpu-") for name in libraries)
    assert not [name for name in libraries if re.match(r"lib[gi]?omp", name)]


WITH_TORCH = """
import {}
import {}
x, out = torch.ones(256, 256), torch.empty(256, 256)
for _ in range(2):
    infini.ops.matmul(x, x, out)
    assert torch.equal(out, x @ x)
"""


@pytest.mark.slow
@pytest.mark.parametrize("order", [("infini", "torch"), ("torch", "infini")])
def test_either_import_order_works_with_torch(order):
    run(WITH_TORCH.format(*order))


TORCH_THREADS = """
import os, signal, threading
import numpy as np, torch, infini
from infini import ops

torch.set_num_threads(3)
infini.set_num_threads(3)
x, out = (torch.from_numpy(np.ones(1 << 20, np.float32)) for _ in range(2))

def names():
    return [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]

before = len(names())
ops.add(x, x, out)
assert len(names()) == before + 2 and "infini-worker\\n" not in names()

if os.fork() == 0:
    signal.alarm(120)
    ops.add(x, x, out)
    os._exit(0 if (out + x).sum() == 3 << 20 else 1)
assert os.wait()[1] == 0

other = threading.Thread(target=ops.add, args=(x, out, out))
other.start()
other.join()
ops.add(x, out, out)
assert (out == 4).all()

tiny = torch.from_numpy(np.full(1 << 22, 1e-40, np.float32))
sums = torch.empty_like(tiny)
for flushes in (True, False):
    torch.set_flush_denormal(flushes)
    ops.add(tiny, tiny, sums)
    assert np.count_nonzero(sums.numpy().view(np.int32)) == (0 if flushes else len(sums))
"""


def test_calls_on_torch_tensors_borrow_its_threads_and_leave_fork_working():
    run(TORCH_THREADS)
