"""CNCL's cliques and failures. tests/ccl has what all vendors' libraries share."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
from infini import ccl, rt
from support.device_ranks import assert_hold, connected, spread, together

DEVICES = ["cambricon:0", "cambricon:1"]
INTERNAL, IN_PROGRESS, UNSUPPORTED, ASYNC_ERROR, NO_DEVICE_MEMORY = 0x01, 0x06, 0x11, 0x16, 0x33


def join(unique_id, rank, size=2):
    return ccl.Communicator.init_rank(size, unique_id, rank, device=DEVICES[rank])


def joined_by_id():
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(join, [ccl.get_unique_id("cambricon")] * 2, [0, 1]))


@pytest.fixture(params=["all", "by_id"])
def comms(request, standin):
    with standin.counting() as change:
        ranks = joined_by_id() if request.param == "by_id" else ccl.Communicator.init_all(DEVICES)
        together(ranks, "barrier")
        yield ranks
        for comm in ranks:
            comm.destroy()
    assert (change["cnclInitComms"], change["live communicators"]) == (1, 0)


def test_a_clique_is_released_at_once_with_its_last_rank(comms, standin):
    buffers = spread(comms, [[1], [2]])
    with standin.counting() as change:
        together(comms, "all_reduce", buffers)
        comms[0].destroy()
    assert change["cnclDestroyComms"] == 0
    with standin.counting() as change:
        comms[1].destroy()
    assert (change["cnclDestroyComms"], change["live communicators"]) == (1, -2)
    assert change["calls run after their communicator was destroyed"] == 0
    assert_hold(buffers, [3, 3])


@pytest.mark.parametrize("aborted", [0, 1])
def test_an_abort_takes_the_whole_clique_and_ends_its_queued_calls(comms, standin, aborted):
    buffers = spread(comms, [[1], [2]])
    comms[0].all_reduce(buffers[0])
    with standin.counting() as change:
        comms[aborted].abort()
    assert (change["cnclAbortComm"], change["live communicators"]) == (2, -2)
    rt.synchronize(DEVICES[0])
    with pytest.raises(RuntimeError, match="was aborted"):
        comms[1 - aborted].barrier()


def test_an_id_that_the_process_has_used_is_refused_with_the_rule(standin):
    unique_id = ccl.get_unique_id("cambricon")
    with join(unique_id, 0, size=1), pytest.raises(RuntimeError, match="once in a process"):
        join(unique_id, 0, size=1)


def test_threads_that_disagree_about_the_size_all_fail(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_CCL_TIMEOUT", "0.1")
    unique_id = ccl.get_unique_id("cambricon")
    with standin.no_leaks(), ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(join, unique_id, rank, 2 + rank) for rank in (0, 1)]
        errors = {type(rank.exception()): str(rank.exception()) for rank in ranks}
    assert "nranks must be" in errors[ValueError]
    assert "cnclInitComms failed" in errors[RuntimeError]


@pytest.mark.parametrize("function", ["cnclInitComms", "cnclGetCliqueId"])
def test_a_failed_start_leaves_nothing(standin, function):
    failure = pytest.raises(RuntimeError, match=f"{function} failed with code {NO_DEVICE_MEMORY}")
    with standin.no_leaks(), standin.failing(function, NO_DEVICE_MEMORY), failure:
        joined_by_id()


@pytest.mark.parametrize(
    ("function", "code", "kind", "subject"),
    [
        ("cnclAllReduce", INTERNAL, RuntimeError, "cnclAllReduce"),
        ("cnclAllReduce", UNSUPPORTED, NotImplementedError, "cnclAllReduce"),
        ("cnclGetCommAsyncError", ASYNC_ERROR, RuntimeError, "an earlier call of CNCL"),
    ],
)
def test_a_vendor_error_fails_every_rank(comms, standin, function, code, kind, subject):
    failure = pytest.raises(kind, match=f"{subject} failed with code {code}: injected")
    with standin.failing(function, code), failure:
        comms[0].barrier()
    with pytest.raises(RuntimeError, match=r"rank 0 failed|was aborted"):
        comms[1].barrier()


def test_calls_in_progress_are_no_error(comms, standin):
    buffers = spread(comms, [[1], [2]])
    with standin.failing("cnclGetCommAsyncError", IN_PROGRESS):
        together(comms, "all_reduce", buffers)
    assert_hold(buffers, [3, 3])


def test_a_failed_message_closes_its_group(standin):
    with connected(DEVICES) as comms, standin.counting() as change:
        buffers = spread(comms, [[1], [2]])
        with standin.failing("cnclSend", INTERNAL), pytest.raises(RuntimeError, match="cnclSend"):
            comms[0].send(buffers[0], 1)
    assert change["cnclGroupStart"] == change["cnclGroupEnd"] == 1


def test_the_stand_in_catches_a_clique_that_is_released_in_parts(standin):
    cncl = ctypes.CDLL(str(standin.folder / "libcncl.so"))
    comms, numbers = (ctypes.c_void_p * 2)(), (ctypes.c_int * 2)(0, 1)
    assert cncl.cnclInitComms(comms, 2, numbers, numbers, 2, None) == 0
    assert cncl.cnclDestroyComms(comms, 1) != 0
    assert "may deadlock" in standin.take_faults()[0]
    assert cncl.cnclDestroyComms((ctypes.c_void_p * 1)(comms[1]), 1) == 0
