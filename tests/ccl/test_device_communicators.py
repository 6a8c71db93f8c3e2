"""Making and releasing communicators on an accelerator, and calls that are refused."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from infini import _core, ccl, rt
from support.device_ranks import Buffer, assert_hold, devices_of, spread, together


def test_ranks_join_by_id_from_new_threads(accelerator):
    devices = devices_of(accelerator, 2)
    with ThreadPoolExecutor(1) as pool:
        unique_id = pool.submit(ccl.get_unique_id, accelerator).result()

    def run(rank):
        with ccl.Communicator.init_rank(2, unique_id, rank, device=devices[1 - rank]) as comm:
            buffer = Buffer([rank + 1], "float32", comm.device)
            comm.all_reduce(buffer)
            return buffer.read()[0]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [0, 1])) == [3, 3]


def test_bad_devices_are_refused(accelerator):
    count = rt.device_count(accelerator)
    with pytest.raises(NotImplementedError, match="each rank needs a device of its own"):
        ccl.Communicator.init_all([f"{accelerator}:0"] * 2)
    with pytest.raises(ValueError, match=rf"below {count}.*{accelerator}:99"):
        ccl.Communicator.init_all([f"{accelerator}:0", f"{accelerator}:99"])


def test_a_refused_call_queues_nothing_and_spares_the_group(comms, accelerator, library):
    buffers = spread(comms, [[1], [2]])
    host, disguised = np.ones(1, np.float32), buffers[1][0:1]
    disguised.data_ptr = lambda: host.ctypes.data
    message = f"recvbuff must be in the memory of {accelerator}:1 for {library.name}"
    with pytest.raises(ValueError, match=message):
        together(comms, "all_reduce", buffers, [buffers[0], disguised])
    with pytest.raises(RuntimeError, match="to itself needs a receive"):
        comms[0].send(buffers[0], 0)
    together(comms, "all_reduce", buffers)
    assert_hold(buffers, [3, 3])


@pytest.mark.parametrize(("rank", "how"), [(0, "abort"), (1, "abort"), (1, "destroy")])
def test_a_release_ends_a_wait_for_links(comms, standin, library, rank, how):
    name, buffer = f"{library.prefix}AllReduce", Buffer([1], "float32", comms[0].device)
    calls = standin.counters()[name]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(comms[0].all_reduce, buffer)
        while standin.counters()[name] == calls:
            time.sleep(0.001)
        getattr(comms[rank], how)()
        with pytest.raises(RuntimeError, match=f"rank {rank} was {how}ed"):
            waiting.result()


def test_the_platform_works_without_the_library(standin, accelerator, library, tmp_path):
    # The loader stops at the first file of that name.
    for name in (library.file, f"{library.file}.2"):
        (tmp_path / name).touch()
    path = f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}"
    program = f"""from infini import ccl, rt
print(rt.Tensor([2], device="{accelerator}").numpy())
ccl.Communicator.init_all(["{accelerator}:0", "{accelerator}:1"])"""
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"LD_LIBRARY_PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == "[0. 0.]\n"
    assert f"{library.name} could not be loaded: {tmp_path / library.file}" in result.stderr


def test_the_example(accelerator, tmp_path, request):
    devices = devices_of(accelerator, 2)
    prefix = Path(_core.__file__).parent
    source = request.config.rootpath / "examples/cpp/device_all_reduce.cc"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", "-linfiniccl", "-linfinirt"]
    subprocess.run(["c++", "-std=c++17", source, *flags, "-o", tmp_path / "example"], check=True)
    output = subprocess.check_output(tmp_path / "example", text=True)
    assert output == "".join(f"{device}: 3.0\n" for device in devices)
