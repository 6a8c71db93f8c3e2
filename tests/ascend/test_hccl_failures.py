"""What happens when HCCL or ACL fails. tests/ccl has what all vendors' libraries share."""

import contextlib

import pytest
from infini import ccl
from support.device_ranks import assert_hold, connected, spread, sum_between_copies, together

DEVICES = ["ascend:0", "ascend:1"]
MEMORY, INTERNAL, NOT_SUPPORT, TIMEOUT, AGAIN = 3, 4, 5, 9, 20


@pytest.fixture
def comms(standin):
    with standin.counting() as change, connected(DEVICES) as ranks:
        yield ranks
    assert change["live communicators"] == 0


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


@pytest.mark.parametrize(("wait", "first", "wrong"), [(0, 1, 2), (1, 0, 1), (2, 0, 1), (3, 1, 2)])
def test_each_wait_is_needed(comms, standin, wait, first, wrong):
    together(comms, "barrier")
    # A result of 0 that is injected leaves the call out.
    with standin.failing("aclrtStreamWaitEvent", 0, skip=wait):
        assert sum_between_copies(comms, first, contextlib.nullcontext) == wrong
