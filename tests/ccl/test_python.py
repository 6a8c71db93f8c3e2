"""`infini.ccl`: results, checks, groups and faults."""

import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from infini import ccl, rt

SIZE = 3
KINDS = {"numpy": np.array, "torch": torch.tensor, "ours": lambda a: rt.Tensor.from_dlpack(a + 0)}


@pytest.fixture
def comms():
    return ccl.Communicator.init_all(["cpu"] * SIZE, timeout=120)


def inputs():
    return np.random.default_rng(0).integers(1, 9, (SIZE, 2 * SIZE)).astype(np.float32)


ROWS = inputs()
BLANK = np.zeros(2 * SIZE, np.float32)
# The method, its options, and what each rank's `out` then holds.
CASES = [
    ("all_reduce", {}, [ROWS.sum(0)] * SIZE),
    ("all_reduce", {"op": "prod"}, [ROWS.prod(0)] * SIZE),
    ("all_reduce", {"op": "min"}, [ROWS.min(0)] * SIZE),
    ("all_reduce", {"op": "avg"}, [ROWS.sum(0) / SIZE] * SIZE),
    ("reduce", {"root": 1, "op": "max"}, [BLANK, ROWS.max(0), BLANK]),
    ("reduce_scatter", {}, np.split(ROWS.sum(0), SIZE)),
    ("broadcast", {"root": 2}, [ROWS[2]] * SIZE),
    ("all_gather", {}, [ROWS] * SIZE),
    ("gather", {"root": 1}, [BLANK, ROWS, BLANK]),
    ("scatter", {"root": 1}, np.split(ROWS[1], SIZE)),
    ("all_to_all", {}, np.split(ROWS, SIZE, axis=1)),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("name", "options", "expected"), CASES)
def test_results(comms, kind, name, options, expected):
    outs = [KINDS[kind](np.zeros(wanted.shape, np.float32)) for wanted in expected]

    def call(comm):
        getattr(comm, name)(KINDS[kind](ROWS[comm.rank]), outs[comm.rank], **options)

    with ThreadPoolExecutor(SIZE) as pool:
        list(pool.map(call, comms))
    for out, wanted in zip(outs, expected, strict=True):
        np.testing.assert_array_equal(np.from_dlpack(out), wanted)


def test_in_place_and_bool(comms):
    sums, flags, turned = inputs(), inputs() > 4, inputs()
    with ccl.group():
        for comm in comms:
            comm.all_reduce(sums[comm.rank])
            comm.broadcast(flags[comm.rank], root=1)
            comm.all_to_all(turned[comm.rank])
            comm.barrier()
    assert (sums == ROWS.sum(0)).all()
    assert (flags == (ROWS[1] > 4)).all()
    assert (turned == np.reshape(np.split(ROWS, SIZE, axis=1), ROWS.shape)).all()


def test_a_group_keeps_its_tensors_until_it_has_run(comms):
    out, sent = np.zeros(4), np.arange(4.0)
    alive = weakref.ref(sent)
    with ccl.group():
        with ccl.group():
            comms[0].send(sent, 1)
        del sent
        assert alive() is not None
        comms[1].recv(out, 0)
    assert alive() is None
    assert out.tolist() == [0, 1, 2, 3]


def test_an_exception_cancels_a_group(comms):
    rows = inputs()

    def reduce_all(op):
        with ccl.group():
            for comm in comms:
                comm.all_reduce(rows[comm.rank])
            for comm in comms:
                comm.all_reduce(np.ones(1), op=op)

    with pytest.raises(ValueError, match="op must be one of"):
        reduce_all("xor")
    assert (rows == ROWS).all()
    reduce_all("sum")
    assert (rows == ROWS.sum(0)).all()


def test_one_thread_joins_several_ranks():
    name, values = ccl.get_unique_id(), np.array([[1], [2]])
    with ccl.group():
        pair = [ccl.Communicator.init_rank(2, name, rank) for rank in range(2)]
    with ccl.group():
        for comm in pair:
            comm.all_reduce(values[comm.rank])
    assert values.tolist() == [[3], [3]]
    assert (pair[1].rank, pair[1].size, pair[1].device) == (1, 2, rt.Device("cpu"))


def test_without_a_launcher_the_job_is_this_process():
    out = np.zeros_like(ROWS)
    with ccl.Communicator.init_job() as comm:
        comm.all_gather(ROWS, out)
    ccl.finalize()
    assert (comm.rank, comm.size) == (0, 1)
    assert (out == ROWS).all()


READ_ONLY = np.frombuffer(bytes(48))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.all_reduce([1.0]), TypeError, "input must be a tensor"),
        (lambda c: c.all_reduce(np.ones(6)[::2]), ValueError, "input must be contiguous"),
        (lambda c: c.all_reduce(READ_ONLY), ValueError, "input is written"),
        (lambda c: c.recv(READ_ONLY, 1), ValueError, "out is written"),
        (lambda c: c.all_reduce(np.ones(2, bool)), TypeError, "is bool"),
        (lambda c: c.all_reduce(np.ones(6), BLANK), TypeError, "out must be float64"),
        (lambda c: c.all_gather(np.ones(2), np.ones(5)), ValueError, "6 elements, but has 5"),
        (lambda c: c.all_to_all(np.ones(4)), ValueError, "each of 3 ranks, but has 4"),
        (lambda c: c.gather(np.ones(2), root=0), TypeError, "out must be a tensor"),
        (lambda c: c.broadcast(BLANK, root=3), ValueError, "root must be from 0 to 2"),
        (lambda c: c.send(BLANK, -1), ValueError, "peer must be from 0 to 2"),
        (lambda c: c.all_reduce(BLANK[:4], BLANK[1:5]), ValueError, "apart from it"),
        (lambda c: c.init_rank(2, b"short", 0), ValueError, "id must be the 4608 bytes"),
        (lambda c: c.init_rank(2, bytes(4608), 0), ValueError, "id must come from"),
        (lambda c: c.init_all([]), ValueError, "devices must name"),
        (lambda c: c.init_all(["cpu"], timeout=float("nan")), ValueError, "timeout must be"),
        (lambda c: (c.destroy(), c.destroy(), c.barrier()), ValueError, "was released"),
    ],
)
def test_bad_arguments(comms, call, error, message):
    with pytest.raises(error, match=message):
        call(comms[0])


@pytest.mark.deadline
def test_a_wait_has_a_deadline():
    first, _second = ccl.Communicator.init_all(["cpu"] * 2, timeout=0.05)
    with pytest.raises(RuntimeError, match="absent ranks: 1"):
        first.barrier()
    with pytest.raises(RuntimeError, match="absent ranks: 1"):
        ccl.Communicator.init_rank(2, ccl.get_unique_id(), 0, timeout=0.05)


def test_leaving_a_block_by_an_exception_fails_the_others(comms):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(comms[0].barrier)
        with pytest.raises(KeyError), comms[1]:
            raise KeyError
        with pytest.raises(RuntimeError, match="rank 1 was aborted"):
            waiting.result()


def test_a_killed_process_is_named():
    name, value = ccl.get_unique_id(), np.array([1])
    code = (
        "import sys, time, numpy; from infini import ccl\n"
        "comm = ccl.Communicator.init_rank(2, bytes.fromhex(sys.argv[1]), 1)\n"
        "comm.all_reduce(numpy.array([2])); time.sleep(120)"
    )
    with subprocess.Popen([sys.executable, "-c", code, name.hex()]) as peer:
        try:
            comm = ccl.Communicator.init_rank(2, name, 0, timeout=120)
            comm.all_reduce(value)
        finally:
            peer.kill()
    assert value == 3
    with pytest.raises(RuntimeError, match="rank 1 died"):
        comm.barrier()


@pytest.fixture
def ctrl_c_soon():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.deadline
def test_ctrl_c_ends_a_wait_and_fails_the_group(comms, ctrl_c_soon):
    with pytest.raises(KeyboardInterrupt):
        comms[0].barrier()
    for comm in comms:
        with pytest.raises(RuntimeError, match="rank 0 was interrupted"):
            comm.barrier()


@pytest.mark.parametrize("ranks", [[0], [1], [0, 1]])
@pytest.mark.deadline
def test_ctrl_c_ends_a_join(ranks, ctrl_c_soon):
    def join(name):
        with ccl.group():
            for rank in ranks:
                ccl.Communicator.init_rank(3, name, rank, timeout=60)

    with pytest.raises(KeyboardInterrupt) as caught:
        join(ccl.get_unique_id())
    assert caught.value.__context__ is None
