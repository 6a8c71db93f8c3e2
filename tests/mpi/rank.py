"""One process of a job, on the C interface. Usage: rank.py LIBRARY_FOLDER SCENARIO...

Each scenario asserts. A process that passes them all says so.
"""

import ctypes
import itertools
import os
import resource
import signal
import sys
import threading
import time
from ctypes import byref, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np

LIBRARIES = Path(sys.argv[1])
ccl = ctypes.CDLL(LIBRARIES / "libinfiniccl-stack.so.1")
ccl.infinicclGetLastError.restype = ctypes.c_char_p
STRICT_FILE = LIBRARIES / "infini/libinfini-backend-nvidia.so"
strict = ctypes.CDLL(STRICT_FILE) if "on_device" in sys.argv else None
STREAM = c_void_p(8)

# In the order of the C enums; a bfloat16 is held as its bits.
DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "u2", "f4", "f8"]
INT32, UINT8, BFLOAT16, FLOAT32 = 2, 4, 9, 10
SUM, PROD, MAX, MIN, AVG = range(5)
INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR = 4, 5, 6


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_char * 4608)]


def call(name, *arguments, expect=0):
    result = getattr(ccl, f"infiniccl{name}")(*arguments)
    message = ccl.infinicclGetLastError(None).decode()
    assert result == expect, (name, result, message)
    return message


def query(name, *arguments):
    value = c_int(-1)
    call(name, *arguments, byref(value))
    return value.value


def place():
    return query("GetRank"), query("GetSize")


def connect(devices=None, **environment):
    os.environ.update(environment)
    handles = (c_void_p * 2)(0xDEAD, 0xBEEF)
    call("CommInitAll", handles, query("GetSize"), devices)
    for name in environment:
        del os.environ[name]
    assert handles[1] == 0xBEEF
    comm = c_void_p(handles[0])
    assert (query("CommUserRank", comm), query("CommCount", comm)) == place()
    return comm


def is_mapped(name):
    return name in Path("/proc/self/maps").read_text()


class Buffer:
    """A copy of an array. On the device, it arrives only when the stream gets that far."""

    slots = itertools.cycle(range(16))

    def __init__(self, array, on_host=False):
        self.array = array.copy()
        self.address = self.array.ctypes.data
        if strict and not on_host:
            strict.StrictMemory.restype = c_void_p
            self.address = strict.StrictMemory() + (next(self.slots) << 26)
            self.queue_copy(self.address, self.array.ctypes.data)

    def queue_copy(self, to, source):
        strict.StrictQueueCopy(c_void_p(to), c_void_p(source), c_size_t(self.array.nbytes), STREAM)

    def at(self, index=0):
        return c_void_p(self.address + index * self.array.itemsize)

    def read(self):
        if self.address != self.array.ctypes.data:
            self.queue_copy(self.array.ctypes.data, self.address)
            strict.StrictSynchronize(STREAM)
        return self.array


def values(datatype, shape):
    """The same on every rank. Integers span their range, so that sums and products wrap."""
    random, dtype = np.random.default_rng(datatype), np.dtype(DTYPES[datatype])
    if datatype < 8:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    floats = random.standard_normal(shape) * 8
    return to_bfloat16(floats.astype("f4")) if datatype == BFLOAT16 else floats.astype(dtype)


def to_bfloat16(floats):
    bits = floats.view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u2")


def reduced(rows, datatype, op):
    n = len(rows)
    if datatype == BFLOAT16:
        return to_bfloat16(reduced((rows.astype("u4") << 16).view("f4"), FLOAT32, op))
    if datatype < 8 and op == AVG:
        totals = rows.astype(object).sum(0)
        return np.where(totals < 0, -(-totals // n), totals // n).astype(rows.dtype)
    total = rows[0].astype("f4" if rows.dtype == "f2" else rows.dtype)
    for row in rows[1:]:
        total = (np.add, np.multiply, np.maximum, np.minimum, np.add)[op](total, row)
    return (total / n if op == AVG else total).astype(rows.dtype)


def check_collective(comm, name, count, datatype=INT32, op=SUM, root=0, form="apart"):
    rank, n = place()
    scatters = name in ("ReduceScatter", "Scatter", "AllToAll")
    inputs = values(datatype, (n, n if scatters else 1, count))
    mine = inputs[:, rank if scatters else 0]
    gives = rank == root or name not in ("Broadcast", "Scatter")
    takes = rank == root or name not in ("Reduce", "Gather")
    extra = [root] if name in ("Reduce", "Broadcast", "Gather", "Scatter") else []
    if "Reduce" in name:
        expected, extra = reduced(mine, datatype, op), [op, *extra]
    else:
        expected = mine[root] if name in ("Broadcast", "Scatter") else mine.ravel()

    sent = inputs[rank].ravel()
    send_at, receive_at = 0, sent.size if form == "apart" else 0
    if form == "own block" and sent.size < expected.size:
        send_at = rank * count
    if form == "own block" and sent.size > expected.size:
        receive_at = rank * count
    before = np.full(max(send_at + sent.size, receive_at + expected.size) + 1, 7, sent.dtype)
    before[send_at : send_at + sent.size] = sent
    memory = Buffer(before, on_host=rank == 1 and form == "same")
    send = memory.at(send_at) if gives else None
    receive = memory.at(receive_at) if takes else None
    call(name, send, receive, c_size_t(count), datatype, *extra, comm, STREAM)
    if takes:
        before[receive_at : receive_at + expected.size] = expected
    assert np.array_equal(memory.read(), before), (name, count, datatype, op, root, form)


def check_messages(comm, count):
    rank, n = place()
    rows = values(INT32, (n, count))

    def message(name, buffer, peer):
        call(name, buffer.at(), c_size_t(count), INT32, peer, comm, STREAM)

    own, *inboxes = (Buffer(row) for row in (rows[rank], *np.zeros_like(rows)))
    total = Buffer(np.zeros_like(rows[0]))
    call("GroupStart")
    for peer in range(n):
        message("Send", own, peer)
    call("AllReduce", own.at(), total.at(), c_size_t(count), INT32, SUM, comm, STREAM)
    for peer in range(n):
        message("Recv", inboxes[peer], peer)
    call("GroupEnd")
    assert np.array_equal([inbox.read() for inbox in inboxes], rows)
    assert np.array_equal(total.read(), reduced(rows, INT32, SUM))

    # Each peer of the group is ready only when the one before it has all of its message.
    if rank == 0:
        call("GroupStart")
        for peer in reversed(range(1, n)):
            message("Send", own, peer)
        call("GroupEnd")
        return
    if rank > 1:
        message("Recv", total, rank - 1)
    message("Recv", own, 0)
    if rank < n - 1:
        message("Send", own, rank + 1)
    assert np.array_equal(own.read(), rows[0])


def sweep(comm):
    last = query("GetSize") - 1
    for datatype, op in itertools.product(range(len(DTYPES)), range(5)):
        check_collective(comm, "AllReduce", 301, datatype, op)
    check_collective(comm, "AllReduce", 50_001, BFLOAT16, AVG)
    names = ["AllReduce", "Reduce", "ReduceScatter", "Broadcast"]
    names += ["AllGather", "Gather", "Scatter", "AllToAll"]
    for name in names:
        for form, root in (("apart", 0), ("same", last), ("own block", 1)):
            for count in (0, 5, 1_234, 12_345):
                check_collective(comm, name, count, root=root, form=form)
        # Several pieces.
        count = 1_100_003 if name in ("AllReduce", "Reduce", "Broadcast") else 600_001
        check_collective(comm, name, count, root=last, form="same")
    for count in (0, 3, 1 << 19, 2_200_001):
        check_messages(comm, count)
    call("Barrier", comm, STREAM)


def over_mpi():
    # One process that asks is enough.
    comm = connect(**({"INFINI_CCL_TRANSPORT": "mpi"} if query("GetRank") == 1 else {}))
    assert not is_mapped("memfd:infini-ccl")
    sweep(comm)
    call("CommDestroy", comm)


def over_shared_memory():
    comm = connect()
    assert is_mapped("memfd:infini-ccl")
    sweep(comm)
    call("CommDestroy", comm)


def across_hosts():
    comm = connect()
    assert not is_mapped("memfd:infini-ccl")
    sweep(comm)
    call("CommDestroy", comm)


def on_device():
    rank, n = place()
    for devices, expected in ((None, rank), ((c_int * n)(*range(n, 0, -1)), n - rank)):
        comm = connect(devices)
        assert strict.StrictCurrentDevice() == expected
        check_collective(comm, "AllReduce", 5 << 20, FLOAT32)
        assert 0 < strict.StrictPinnedBytes() <= 8 << 20
        call("CommDestroy", comm)
        assert strict.StrictPinnedBytes() == 0


def without_shared_memory():
    """Rank 0 cannot reserve it, which the others learn only after they have chosen it."""
    query("GetRank")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    call("CommDestroy", connect())
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    comm = connect()
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not is_mapped("memfd:infini-ccl")
    check_collective(comm, "AllReduce", 5)
    call("CommDestroy", comm)


def both_init_calls():
    rank, n = place()

    def join_alone(comm):
        name = UniqueId()
        call("GetUniqueId", byref(name))
        call("CommInitRank", byref(comm), 1, name, 0)

    def join_job(comm):
        call("CommInitAll", byref(comm), n, None)

    for first, second in itertools.permutations((join_alone, join_job)):
        comm = c_void_p()
        first(comm)
        handle = comm.value
        second(comm)
        assert (comm.value, query("CommUserRank", comm)) == (handle, rank)
        check_collective(comm, "AllReduce", 5)
        call("CommDestroy", comm)
        assert not is_mapped("memfd:infini-ccl")

    # Any other count makes ranks within the process.
    handles = (c_void_p * (n + 1))()
    call("CommInitAll", handles, n + 1, None)
    assert [query("CommUserRank", c_void_p(each)) for each in handles] == list(range(n + 1))
    for each in handles:
        call("CommDestroy", c_void_p(each))


def faults():
    rank, n = place()
    data = np.full(1 << 18, 7, "i4")

    def reduce(comm, count, expect):
        at = c_void_p(data.ctypes.data)
        return call("AllReduce", at, at, c_size_t(count), INT32, SUM, comm, None, expect=expect)

    healthy = connect(INFINI_CCL_TRANSPORT="mpi")

    def fresh(**environment):
        comm = connect(INFINI_CCL_TRANSPORT="mpi", **environment)
        # A fault before all ranks have connected would fail the connecting instead.
        call("Barrier", healthy, None)
        return comm

    comm = fresh()
    message = reduce(comm, 4 if rank else 5, INVALID_USAGE)
    assert "of 4 int32" in message
    assert "of 5 int32" in message
    assert "disagree" in reduce(comm, 4, INVALID_USAGE)
    call("CommDestroy", comm)

    # These would take different routes.
    for odd_one, count in ((0, 4), (n - 1, data.size)):
        comm = fresh()
        own = count if rank == odd_one else data.size + 4 - count
        assert "disagree" in reduce(comm, own, INVALID_USAGE)
        call("CommDestroy", comm)

    comm = fresh()
    if rank == n - 1:
        call("CommAbort", comm)
    else:
        assert f"rank {n - 1} was aborted" in reduce(comm, 4, REMOTE_ERROR)

    comm = fresh()
    if rank == 0:
        threading.Timer(0.1, call, ("CommAbort", comm)).start()
        assert "rank 0 was aborted" in reduce(comm, 4, REMOTE_ERROR)

    call("Barrier", healthy, None)
    comm = fresh(INFINI_CCL_TIMEOUT="1")
    if rank != n - 1:
        # Among many, a short call is relayed, and a rank waits for one that only waits too.
        message = reduce(comm, data.size if n <= 3 else 4, REMOTE_ERROR)
        assert message.endswith(f"absent ranks: {n - 1}")
    call("Barrier", healthy, None)
    # The late rank meets either the call that it missed, or the news of the failure.
    assert ccl.infinicclBarrier(comm, None) in (REMOTE_ERROR, INVALID_USAGE)
    call("CommDestroy", comm)
    assert (data == 7).all()
    check_collective(healthy, "AllReduce", 5)

    os.environ["INFINI_CCL_TRANSPORT"] = "tcp"
    message = call("CommInitAll", byref(comm), n, None, expect=INVALID_ARGUMENT)
    assert "INFINI_CCL_TRANSPORT must be auto or mpi, but is 'tcp'" in message
    del os.environ["INFINI_CCL_TRANSPORT"]

    call("Finalize")
    call("Finalize")
    assert "finalised" in call("Barrier", healthy, None, expect=INVALID_USAGE)
    assert "finalised" in call("Init", None, None, expect=INVALID_USAGE)
    call("CommDestroy", healthy)


def killed():
    comm = connect(INFINI_CCL_TRANSPORT="mpi")
    if query("GetRank") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    call("Barrier", comm, None)


def never_finalised():
    if query("GetRank") == 1:
        time.sleep(600)
    os.environ["INFINI_CCL_TIMEOUT"] = "0.1"
    call("Finalize")


def finalised_while_one_polls():
    """Rank 1 polls MPI all the while, as the thread of a mailbox may."""
    rank, _ = place()
    comm = connect()

    def poll():
        assert ccl.infinicclBarrier(comm, None) == INVALID_USAGE

    thread = threading.Thread(target=poll if rank == 1 else None)
    thread.start()
    call("Finalize")
    thread.join()


def with_the_programs_mpi():
    family = "ompi" if "OMPI_COMM_WORLD_SIZE" in os.environ else "mpich"
    mpi = ctypes.CDLL(LIBRARIES / f"infini/libinfini-backend-{family}.so")
    assert mpi.MPI_Init(None, None) == 0
    call("Init", None, None)
    comm = connect(INFINI_CCL_TRANSPORT="mpi")
    check_collective(comm, "AllReduce", 5)
    call("CommDestroy", comm)
    call("Finalize")
    finalized = c_int(1)
    mpi.MPI_Finalized(byref(finalized))
    assert finalized.value == 0
    assert mpi.MPI_Finalize() == 0


def alone():
    for _ in range(2):
        call("Init", None, None)
        assert place() == (0, 1)
        call("CommDestroy", connect())
        call("Finalize")
    assert not is_mapped("libmpi")
    assert "rank must not be null" in call("GetRank", None, expect=INVALID_ARGUMENT)


def beyond_31_bits():
    rank, n = place()
    comm, count = connect(INFINI_CCL_TRANSPORT="mpi"), 2**31 + 77
    data = np.full(count, rank + 1, "u1")
    data[-5:] = np.arange(5) * (rank + 1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    at = c_void_p(data.ctypes.data)
    call("AllReduce", at, at, c_size_t(count), UINT8, SUM, comm, None)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 << 10
    total = n * (n + 1) // 2
    assert data[:-5].min() == data[:-5].max() == total
    assert list(data[-5:]) == [total * index for index in range(5)]
    call("CommDestroy", comm)


if __name__ == "__main__":
    with np.errstate(over="ignore"):
        for scenario in sys.argv[2:]:
            globals()[scenario]()
    os.write(1, b"passed\n")
