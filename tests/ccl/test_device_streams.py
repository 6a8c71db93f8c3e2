"""Collectives follow what is on their stream, precede what comes next, and let the host go on."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from infini import ccl
from support.device_ranks import (
    assert_hold,
    new_streams,
    queue_copy,
    read_after,
    spread,
    sum_between_copies,
    together,
)


@pytest.fixture
def comms(comms):
    # Only the first call waits for its peers on the host.
    together(comms, "barrier")
    return comms


@pytest.fixture
def streams(comms):
    """Two for each rank."""
    with new_streams(comms) as first, new_streams(comms) as second:
        yield list(zip(first, second, strict=True))


@pytest.mark.parametrize("first", [0, 1])
def test_null_stream_is_ordered_on_both_sides(comms, first):
    assert sum_between_copies(comms, first) == 3


@pytest.mark.parametrize("op", ["sum", "avg"])
def test_steady_calls_neither_wait_nor_make_anything(comms, standin, library, op):
    buffers = spread(comms, [[0], [0]], "bfloat16")

    def step():
        for comm, buffer in zip(comms, buffers, strict=True):
            comm.all_reduce(buffer, op=op)

    step()
    with standin.counting() as change:
        step()
    assert change[f"{library.prefix}AllReduce"] == 2
    costly = rf"synchronizes|{library.runtime_prefix}\w*(Create|Malloc)"
    assert not [name for name in +change if re.match(costly, name)]


def test_new_threads_reuse_the_streams_of_ended_ones(comms, standin):
    buffers = spread(comms, [[1], [2]])
    with standin.counting() as change:
        for _ in range(20):
            together(comms, "all_reduce", buffers, op="max")
    assert not [name for name in +change if re.search("CreateStream|(Stream|Queue)Create", name)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(ccl.Communicator.all_reduce, comms, buffers))
    assert_hold(buffers, [4, 4])


@pytest.mark.parametrize(
    ("null_turn", "waits"), [(None, True), (0, True), (1, True), (None, False)]
)
def test_a_ranks_calls_do_not_overlap_across_streams(
    comms, streams, standin, library, null_turn, waits
):
    earlier, later = spread(comms, [[1], [2]]), spread(comms, [[10], [20]])

    def stream(rank, turn):
        return 0 if turn == null_turn else streams[rank][turn]

    def queue(turn, buffers):
        for rank, comm in enumerate(comms):
            comm.all_reduce(buffers[rank], stream=stream(rank, turn))

    queue(0, earlier)
    wait = library.runtime_prefix + library.stream_wait
    with contextlib.nullcontext() if waits else standin.ignoring(wait):
        queue(1, later)
    assert read_after(earlier[0], stream(0, 1)) == (3 if waits else 1)
    assert_hold(later, [30, 30])


def test_a_group_orders_its_messages_with_each_of_their_streams(comms, streams):
    values, sent, received = (spread(comms, rows) for rows in ([[1], [2]], [[0]] * 2, [[0]] * 2))
    with ccl.group():
        for rank, (sending, receiving) in enumerate(streams):
            queue_copy(sent[rank], values[rank], sending)
            comms[rank].recv(received[rank], 1 - rank, stream=receiving)
            comms[rank].send(sent[rank], 1 - rank, stream=sending)
    assert [read_after(received[rank], streams[rank][1]) for rank in (0, 1)] == [2, 1]


def test_only_a_change_of_stream_costs_a_wait(comms, streams, standin, library):
    buffers = spread(comms, [[1], [2]])
    with standin.counting() as change:
        for comm, buffer, (stream, _) in zip(comms, buffers, streams, strict=True):
            comm.all_reduce(buffer, stream=stream)
            comm.barrier(stream=stream)
    assert change[library.runtime_prefix + library.stream_wait] == 2
    assert [read_after(buffers[rank], streams[rank][0]) for rank in (0, 1)] == [3, 3]
