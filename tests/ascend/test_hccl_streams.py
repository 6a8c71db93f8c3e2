"""Collectives follow what is on their stream, precede what comes next, and let the host go on."""

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p

import pytest
from infini import ccl
from support.device_ranks import assert_hold, spread, together

DEVICE_TO_HOST, DEVICE_TO_DEVICE = 2, 3
FLOAT_BYTES = c_size_t(4)


@pytest.fixture
def acl(standin):
    library = ctypes.CDLL(str(standin.folder / "libascendcl.so"))

    def call(device, name, *arguments):
        assert library.aclrtSetDevice(device) == getattr(library, name)(*arguments) == 0

    return call


@pytest.fixture
def comms(standin):
    ranks = ccl.Communicator.init_all(["ascend:0", "ascend:1"])
    # Only the first call waits for its peers on the host.
    together(ranks, "barrier")
    yield ranks
    for rank in ranks:
        rank.destroy()


def queue_copy(acl, to, source, stream=None):
    ends = c_void_p(to.data_ptr()), FLOAT_BYTES, c_void_p(source.data_ptr()), FLOAT_BYTES
    acl(to.device.index, "aclrtMemcpyAsync", *ends, DEVICE_TO_DEVICE, stream)


def read_after(acl, buffer, stream=None):
    """Waits for that stream alone."""
    value = ctypes.c_float()
    ends = byref(value), FLOAT_BYTES, c_void_p(buffer.data_ptr()), FLOAT_BYTES
    acl(buffer.device.index, "aclrtSynchronizeStream", stream)
    acl(buffer.device.index, "aclrtMemcpy", *ends, DEVICE_TO_HOST)
    return value.value


def sum_between_copies(acl, comms, first):
    """What rank `first` reads, if each rank's default stream has a copy on either side."""
    inputs, sums, results = (spread(comms, rows) for rows in ([[1], [2]], [[0]] * 2, [[0]] * 2))
    for rank, comm in enumerate(comms):
        queue_copy(acl, sums[rank], inputs[rank])
        comm.all_reduce(sums[rank])
        queue_copy(acl, results[rank], sums[rank])
    return read_after(acl, results[first])


@pytest.mark.parametrize("first", [0, 1])
def test_null_stream_is_ordered_on_both_sides(acl, comms, first):
    assert sum_between_copies(acl, comms, first) == 3


@pytest.mark.parametrize(("wait", "first", "wrong"), [(0, 1, 2), (1, 0, 1), (2, 0, 1), (3, 1, 2)])
def test_each_wait_is_needed(acl, comms, standin, wait, first, wrong):
    # A result of 0 that is injected leaves the call out.
    with standin.failing("aclrtStreamWaitEvent", 0, skip=wait):
        assert sum_between_copies(acl, comms, first) == wrong


@pytest.mark.parametrize("op", ["sum", "avg"])
def test_steady_calls_neither_wait_nor_make_anything(comms, standin, op):
    buffers = spread(comms, [[0], [0]], "bfloat16")

    def step():
        for comm, buffer in zip(comms, buffers, strict=True):
            comm.all_reduce(buffer, op=op)

    step()
    with standin.counting() as change:
        step()
    assert change["HcclAllReduce"] == 2
    costly = ("aclrtSynchronize", "aclrtCreate", "aclrtMalloc")
    assert not [name for name, calls in change.items() if calls and name.startswith(costly)]


def test_new_threads_reuse_the_streams_of_ended_ones(comms, standin):
    buffers = spread(comms, [[1], [2]])
    with standin.counting() as change:
        for _ in range(20):
            together(comms, "all_reduce", buffers, op="max")
    assert change["aclrtCreateStream"] == 0
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(ccl.Communicator.all_reduce, comms, buffers))
    assert_hold(buffers, [4, 4])


@pytest.mark.parametrize("null_turn", [None, 0, 1])
@pytest.mark.parametrize("waits", [True, False])
def test_a_ranks_calls_do_not_overlap_across_streams(acl, comms, standin, null_turn, waits):
    earlier, later = spread(comms, [[1], [2]]), spread(comms, [[10], [20]])
    streams = [(c_void_p(), c_void_p()) for _ in comms]
    made = [(r, s) for r, pair in enumerate(streams) for t, s in enumerate(pair) if t != null_turn]
    for rank, stream in made:
        acl(rank, "aclrtCreateStream", byref(stream))

    def queue(turn, buffers):
        for rank, comm in enumerate(comms):
            comm.all_reduce(buffers[rank], stream=streams[rank][turn].value or 0)

    queue(0, earlier)
    with contextlib.nullcontext() if waits else standin.ignoring("aclrtStreamWaitEvent"):
        queue(1, later)
    assert read_after(acl, earlier[0], streams[0][1]) == (3 if waits else 1)
    for rank in (0, 1):
        acl(rank, "aclrtSynchronizeDevice")
    for rank, stream in made:
        acl(rank, "aclrtDestroyStream", stream)


def test_a_group_orders_its_messages_with_each_of_their_streams(acl, comms, standin):
    values, sent, received = (spread(comms, rows) for rows in ([[1], [2]], [[0]] * 2, [[0]] * 2))
    streams = [(c_void_p(), c_void_p()) for _ in comms]
    with ccl.group():
        for rank, (sending, receiving) in enumerate(streams):
            acl(rank, "aclrtCreateStream", byref(sending))
            acl(rank, "aclrtCreateStream", byref(receiving))
            queue_copy(acl, sent[rank], values[rank], sending)
            comms[rank].recv(received[rank], 1 - rank, stream=receiving.value)
            comms[rank].send(sent[rank], 1 - rank, stream=sending.value)
    assert [read_after(acl, received[rank], streams[rank][1]) for rank in (0, 1)] == [2, 1]

    with standin.counting() as change:
        for rank, comm in enumerate(comms):
            comm.all_reduce(received[rank], stream=streams[rank][0].value)
            comm.barrier(stream=streams[rank][0].value)
    # One for each rank's change of stream.
    assert change["aclrtStreamWaitEvent"] == 2
    for rank, pair in enumerate(streams):
        assert read_after(acl, received[rank], pair[0]) == 3
        for stream in pair:
            acl(rank, "aclrtSynchronizeStream", stream)
            acl(rank, "aclrtDestroyStream", stream)
