"""Graphs, aborts and errors over NCCL and its kin. tests/ccl has what all vendors share."""

import contextlib
import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from infini import ccl
from support.device_ranks import (
    LIBRARIES,
    Buffer,
    assert_hold,
    call_on,
    connected,
    devices_of,
    new_streams,
    spread,
    together,
)
from support.runtime_calls import call, on_device, result

THREAD_LOCAL = 1
SYSTEM, INTERNAL, INVALID_ARGUMENT, INVALID_USAGE, REMOTE = 2, 3, 4, 5, 6


@pytest.fixture
def comms(device):
    with connected(devices_of(device, 2)) as ranks:
        yield ranks


@pytest.fixture
def name(device):
    return lambda function: LIBRARIES[device].prefix + function


def on_each(comms, work, *columns):
    """A thread for each rank, as NCCL's graphs need."""

    def run(comm, *arguments):
        with on_device(comm.device.index):
            return work(comm, *arguments)

    with ThreadPoolExecutor(len(comms)) as pool:
        return list(pool.map(run, comms, *columns))


@contextlib.contextmanager
def captured(comms, step):
    """Runs `step(comm, stream)` once, captures it, and yields a function that replays it."""

    def capture(comm, stream):
        step(comm, stream)
        call("StreamSynchronize", stream)
        graph = ctypes.c_void_p()
        call("StreamBeginCapture", stream, THREAD_LOCAL)
        try:
            step(comm, stream)
        finally:
            call("StreamEndCapture", stream, ctypes.byref(graph))
        executable = result("GraphInstantiate", graph)
        call("GraphDestroy", graph)
        return executable

    def launch(_, graph, stream):
        call("GraphLaunch", graph, stream)
        call("StreamSynchronize", stream)

    with new_streams(comms) as streams:
        graphs = on_each(comms, capture, streams)
        try:
            yield lambda: on_each(comms, launch, graphs, streams)
        finally:
            for comm, graph in zip(comms, graphs, strict=True):
                call_on(comm.device.index, "GraphExecDestroy", graph)


def test_a_graph_replays_collectives_and_messages(comms):
    sums = spread(comms, [[1], [2]], "bfloat16")
    means, swapped = (spread(comms, [[0], [0]], "bfloat16") for _ in range(2))
    gathered = spread(comms, [[0, 0], [0, 0]], "bfloat16")

    def step(comm, stream):
        rank = comm.rank
        comm.all_reduce(sums[rank], stream=stream)
        comm.all_reduce(sums[rank], means[rank], op="avg", stream=stream)
        comm.all_gather(means[rank], gathered[rank], stream=stream)
        comm.barrier(stream=stream)
        with ccl.group():
            comm.send(sums[rank], 1 - rank, stream=stream)
            comm.recv(swapped[rank], 1 - rank, stream=stream)

    with captured(comms, step) as replay:
        assert_hold(sums + means + gathered + swapped, [3] * 8)
        for total in (6, 12):
            replay()
            assert_hold(sums + means + gathered + swapped, [total] * 8)
        together(comms, "all_reduce", sums)
        replay()
        assert_hold(sums, [48, 48])


def test_what_goes_through_the_host_cannot_be_captured(comms):
    comm, buffer = comms[0], Buffer([1], "int32", comms[0].device)
    graph = ctypes.c_void_p()
    with new_streams([comm]) as (stream,), on_device(0):
        call("StreamBeginCapture", stream, THREAD_LOCAL)
        with pytest.raises(NotImplementedError, match="cannot be captured"):
            comm.all_reduce(buffer, op="avg", stream=stream)
        call("StreamEndCapture", stream, ctypes.byref(graph))
        call("GraphDestroy", graph)
    together(comms, "barrier")


def test_destroy_returns_while_a_graph_holds_the_communicator(comms, standin):
    buffers = spread(comms, [[1], [2]])
    live = standin.counters()["live communicators"]
    with captured(comms, lambda comm, stream: comm.all_reduce(buffers[comm.rank], stream=stream)):
        on_each(comms, ccl.Communicator.destroy)
        assert standin.counters()["live communicators"] == live
    deadline = time.monotonic() + 30
    while standin.counters()["live communicators"] > live - 2 and time.monotonic() < deadline:
        time.sleep(0.001)
    assert standin.counters()["live communicators"] == live - 2


@pytest.mark.parametrize(("rank", "how"), [(0, "abort"), (1, "abort"), (1, "destroy")])
def test_a_release_ends_a_queued_call_that_has_no_peer(comms, rank, how):
    buffers = spread(comms, [[1], [2]])
    together(comms, "all_reduce", buffers)
    assert_hold(buffers, [3, 3])
    comms[0].all_reduce(buffers[0])
    getattr(comms[rank], how)()
    call_on(0, "StreamSynchronize", None)
    with pytest.raises(RuntimeError, match=f"rank {rank} was {how}ed"):
        comms[1 - rank].barrier()


def test_in_place_calls_and_a_reduce_copy_nothing(comms, standin):
    wholes = spread(comms, [[1, 2], [3, 4]])
    parts = [whole[rank : rank + 1] for rank, whole in enumerate(wholes)]
    with standin.counting() as change:
        together(comms, "reduce_scatter", wholes, parts)
        together(comms, "all_gather", parts, wholes)
        together(comms, "reduce", wholes, root=1)
    assert not [function for function in +change if "Memcpy" in function or "Malloc" in function]
    assert_hold(wholes, [[4, 6], [8, 12]])


@pytest.mark.parametrize(
    ("function", "code", "text"),
    [("AllReduce", INTERNAL, "internal error"), ("async error", REMOTE, "remote process exited")],
)
def test_an_error_aborts_the_group(comms, standin, name, function, code, text):
    buffers = spread(comms, [[1], [2]])
    together(comms, "all_reduce", buffers)
    comms[1].all_reduce(buffers[1])
    failing = standin.failing(name(function) if function == "AllReduce" else function, code)
    with standin.counting() as change, failing, pytest.raises(RuntimeError, match=text):
        comms[0].all_reduce(buffers[0])
    assert change[name("CommAbort")] == 2
    call_on(1, "StreamSynchronize", None)
    with pytest.raises(RuntimeError, match=f"rank 0 failed: .* code {code} .*{text}"):
        comms[1].barrier()


def test_a_failed_message_closes_the_librarys_group(comms, standin, name):
    buffer = Buffer([1], "float32", comms[0].device)
    failure = pytest.raises(RuntimeError, match=f"{name('Send')} failed")
    with standin.counting() as change, standin.failing(name("Send"), INVALID_USAGE), failure:
        comms[0].send(buffer, 1)
    assert change[name("GroupStart")] == change[name("GroupEnd")] == 1


@pytest.mark.parametrize("function", ["CommInitAll", "GetUniqueId", "CommInitRank"])
def test_a_failed_start_leaves_nothing(device, standin, name, function):
    def start():
        ccl.Communicator.init_all(devices_of(device, 2))
        ccl.Communicator.init_rank(1, ccl.get_unique_id(device), 0, device=device)

    start()
    failure = pytest.raises(RuntimeError, match=f"{name(function)} failed.*system error")
    with standin.no_leaks(), standin.failing(name(function), SYSTEM), failure:
        start()


def test_the_other_vendors_libmccl_is_refused(device, standin, tmp_path):
    other = {"metax": "moore", "moore": "metax"}.get(device)
    if other is None:
        pytest.skip("only MCCL has a namesake")
    (tmp_path / "libmccl.so").symlink_to(standin.folder.parent / f"sdk/{other}/lib/libmccl.so")
    attempt = subprocess.run(
        [sys.executable, "-c", f"from infini import ccl; ccl.get_unique_id('{device}')"],
        env=os.environ | {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert f"{tmp_path}/libmccl.so is another vendor's MCCL" in attempt.stderr


@pytest.mark.usefixtures("standin")
def test_the_stand_in_refuses_what_nccl_does(device, name):
    library = ctypes.CDLL(LIBRARIES[device].file)
    own, foreign = (Buffer([1, 2, 3], "float32", each) for each in devices_of(device, 2))
    comm, host = ctypes.c_void_p(), ctypes.c_float()
    assert library[name("CommInitAll")](ctypes.byref(comm), 1, (ctypes.c_int * 1)(0)) == 0

    def all_reduce(send=own.data_ptr(), dtype=7):  # noqa: B008
        buffers = ctypes.c_void_p(send), ctypes.c_void_p(own.data_ptr())
        return library[name("AllReduce")](*buffers, ctypes.c_size_t(2), dtype, 0, comm, None)

    with on_device(1):
        assert all_reduce() == INVALID_ARGUMENT
    with on_device(0):
        assert all_reduce() == 0
        for address in (ctypes.addressof(host), foreign.data_ptr(), own.data_ptr() + 4):
            assert all_reduce(address) == INVALID_ARGUMENT
        assert all_reduce(dtype=12) == INVALID_ARGUMENT
        assert library[name("GroupEnd")]() == INVALID_USAGE
        call("StreamSynchronize", None)
    assert library[name("CommDestroy")](comm) == 0
