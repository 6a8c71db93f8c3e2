"""Making and releasing HCCL's communicators, and what happens when something fails."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from infini import _core, ccl
from support.device_ranks import Buffer, assert_hold, spread, together

DEVICES = ["ascend:0", "ascend:1"]
MEMORY, INTERNAL, NOT_SUPPORT, TIMEOUT, AGAIN = 3, 4, 5, 9, 20


@pytest.fixture(autouse=True)
def _all_are_released(standin):
    with standin.counting() as change:
        yield
    assert change["live communicators"] == 0


@pytest.fixture
def comms(_all_are_released):
    first, second = ccl.Communicator.init_all(DEVICES)
    with first, second:
        yield first, second


def test_ranks_join_by_id_from_new_threads():
    with ThreadPoolExecutor(1) as pool:
        unique_id = pool.submit(ccl.get_unique_id, "ascend").result()

    def run(rank):
        with ccl.Communicator.init_rank(2, unique_id, rank, device=DEVICES[1 - rank]) as comm:
            buffer = Buffer([rank + 1], "float32", comm.device)
            comm.all_reduce(buffer)
            return buffer.read()[0]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [0, 1])) == [3, 3]


def test_bad_devices_are_refused():
    with pytest.raises(NotImplementedError, match="each rank needs a device of its own"):
        ccl.Communicator.init_all(["ascend:1", "ascend:1"])
    with pytest.raises(ValueError, match=r"below 3.*ascend:9"):
        ccl.Communicator.init_all(["ascend:0", "ascend:9"])


def test_a_refused_call_queues_nothing_and_spares_the_group(comms, standin):
    buffers = spread(comms, [[1], [2]])
    host, disguised = np.ones(1, np.float32), buffers[1][0:1]
    disguised.data_ptr = lambda: host.ctypes.data
    with standin.counting() as change:
        with pytest.raises(ValueError, match="recvbuff must be in the memory of ascend:1 for HCCL"):
            together(comms, "all_reduce", buffers, [buffers[0], disguised])
        with pytest.raises(RuntimeError, match="to itself needs a receive"):
            comms[0].send(buffers[0], 0)
    assert change["HcclAllReduce"] == change["HcclBatchSendRecv"] == 0
    together(comms, "all_reduce", buffers)
    assert_hold(buffers, [3, 3])


@pytest.mark.parametrize(
    ("function", "code", "kind", "text"),
    [
        ("HcclAllReduce", INTERNAL, RuntimeError, "internal error"),
        ("HcclAllReduce", NOT_SUPPORT, NotImplementedError, "not support"),
        ("HcclAllReduce", TIMEOUT, RuntimeError, "timeout"),
        ("aclrtRecordEvent", 507899, RuntimeError, ""),
        ("aclrtStreamWaitEvent", 507899, RuntimeError, ""),
    ],
)
def test_a_vendor_error_fails_the_group(comms, standin, function, code, kind, text):
    buffers = spread(comms, [[1], [2]])
    together(comms, "barrier")
    comms[0].barrier()
    comms[1].barrier()
    message = f"{function} failed with code {code}.*{text}"
    failure = pytest.raises(kind, match=message)
    with standin.no_leaks(), standin.failing(function, code), failure:
        comms[0].all_reduce(buffers[0])
    for comm, buffer in zip(comms, buffers, strict=True):
        with pytest.raises(RuntimeError, match=f"rank 0 failed: {message}"):
            comm.all_reduce(buffer)


def test_an_error_on_one_device_ends_the_other_threads_wait(comms, standin):
    with standin.failing("HcclBarrier", INTERNAL), pytest.raises(RuntimeError, match="HcclBarrier"):
        together(comms, "barrier")


@pytest.mark.parametrize("function", ["HcclCommInitAll", "HcclGetRootInfo", "HcclCommInitRootInfo"])
def test_a_failed_start_leaves_nothing(standin, function):
    def start():
        ccl.Communicator.init_all(DEVICES)
        ccl.Communicator.init_rank(1, ccl.get_unique_id("ascend"), 0, device="ascend")

    start()
    failure = pytest.raises(RuntimeError, match=f"{function} failed.*memory error")
    with standin.no_leaks(), standin.failing(function, MEMORY), failure:
        start()


def test_destroy_waits_for_queued_calls_and_tries_again(comms, standin):
    buffers = spread(comms, [[1], [2]])
    with standin.counting() as change, standin.failing("HcclCommDestroy", AGAIN):
        together(comms, "all_reduce", buffers)
        comms[0].destroy()
        with pytest.raises(RuntimeError, match="rank 0 was destroyed"):
            comms[1].barrier()
        assert_hold(buffers[:1], [3])
    assert change["HcclCommDestroy"] == 2
    assert change["calls run after their communicator was destroyed"] == 0


@pytest.mark.parametrize(("rank", "how"), [(0, "abort"), (1, "abort"), (1, "destroy")])
def test_a_release_ends_a_wait_for_links(comms, standin, rank, how):
    barriers = standin.counters()["HcclBarrier"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(comms[0].barrier)
        while standin.counters()["HcclBarrier"] == barriers:
            time.sleep(0.001)
        getattr(comms[rank], how)()
        with pytest.raises(RuntimeError, match=f"rank {rank} was {how}ed"):
            waiting.result()


def test_the_platform_works_without_libhccl(standin, tmp_path):
    for library in standin.folder.iterdir():
        if library.name != "libhccl.so":
            (tmp_path / library.name).symlink_to(library)
    path = os.environ["LD_LIBRARY_PATH"].replace(str(standin.folder), str(tmp_path))
    program = """from infini import ccl, rt
print(rt.Tensor([2], device="ascend").numpy())
ccl.Communicator.init_all(["ascend:0", "ascend:1"])"""
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"LD_LIBRARY_PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout == "[0. 0.]\n"
    assert "HCCL could not be loaded: libhccl.so" in result.stderr


def test_the_example(tmp_path, request):
    prefix = Path(_core.__file__).parent
    source = request.config.rootpath / "examples/cpp/device_all_reduce.cc"
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", "-linfiniccl", "-linfinirt"]
    subprocess.run(["c++", "-std=c++17", source, *flags, "-o", tmp_path / "example"], check=True)
    output = subprocess.check_output(tmp_path / "example", text=True)
    assert output == "ascend:0: 3.0\nascend:1: 3.0\n"
