"""Every collective, dtype and reduction over an accelerator's own library, against NumPy."""

import numpy as np
import pytest
from infini import ccl
from support.device_ranks import Buffer, assert_hold, connected, devices_of, spread, together
from support.dtypes import NUMBERS, is_float, rounded

COUNT = 5


@pytest.fixture(scope="module", params=[1, 2, 3])
def comms(request, accelerator):
    # Reversed, so that a rank is not its device's number.
    with connected(devices_of(accelerator, request.param)[::-1]) as ranks:
        yield ranks


def draw(dtype, *shape):
    """Floats whose sums and products are exact; integers from their whole range."""
    random = np.random.default_rng(sum(shape))
    if is_float(dtype):
        return random.integers(-6, 7, shape) / 2
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def reduced(rows, op, dtype):
    if op != "avg":
        function = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[op]
        return function.reduce(rows, dtype=rows.dtype)
    if dtype == "float64":
        return rows.mean(0)
    if is_float(dtype):
        return rounded(rows.sum(0).astype(np.float32) * np.float32(1 / len(rows)), dtype)
    return np.array([abs(s) // len(rows) * (-1) ** (s < 0) for s in rows.astype(object).sum(0)])


def blank(comms, count, dtype="float32"):
    return spread(comms, np.full((len(comms), count), 99), dtype)


def only_at(root, buffers):
    return [buffer if rank == root else None for rank, buffer in enumerate(buffers)]


@pytest.mark.parametrize("op", ["sum", "prod", "max", "min", "avg"])
def test_reductions(comms, op, library):
    n = len(comms)
    for dtype in NUMBERS:
        rows = draw(dtype, n, n * COUNT)
        inputs, outs = spread(comms, rows, dtype), blank(comms, n * COUNT, dtype)
        if not library.reduces(dtype, op):
            message = f"{library.name} has no .*{op}.* {dtype}"
            with pytest.raises(NotImplementedError, match=message):
                together(comms, "all_reduce", inputs, outs, op=op)
            assert_hold(outs, [99] * n)
            continue
        expected = reduced(rows, op, dtype)
        together(comms, "all_reduce", inputs, outs, op=op)
        assert_hold(outs, [expected] * n)

        outs = blank(comms, n * COUNT, dtype)
        together(comms, "reduce", inputs, outs, root=n - 1, op=op)
        assert_hold(outs, [99] * (n - 1) + [expected])

        outs = blank(comms, COUNT, dtype)
        together(comms, "reduce_scatter", inputs, outs, op=op)
        assert_hold(outs, expected.reshape(n, COUNT))
        assert_hold(inputs, rows)

        together(comms, "all_reduce", inputs, op=op)
        assert_hold(inputs, [expected] * n)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_movement(comms, dtype):
    n = len(comms)
    root = n - 1
    short, long = draw(dtype, n, COUNT), draw(dtype, n, n * COUNT)
    shorts, longs = spread(comms, short, dtype), spread(comms, long, dtype)

    def check(method, inputs, expected, **options):
        outs = blank(comms, len(expected[root]), dtype)
        together(comms, method, inputs, outs, **options)
        assert_hold(outs, expected)

    check("broadcast", only_at(root, shorts), [short[root]] * n, root=root)
    check("all_gather", shorts, [short.ravel()] * n)
    check("gather", shorts, [99] * root + [short.ravel()], root=root)
    check("scatter", only_at(root, longs), long[root].reshape(n, COUNT), root=root)
    check("all_to_all", longs, long.reshape(n, n, COUNT).swapaxes(0, 1).reshape(n, -1))
    assert_hold(shorts + longs, [*short, *long])


@pytest.mark.parametrize("own_block", [False, True])
def test_in_place(comms, own_block):
    n = len(comms)
    root = n - 1
    rows = draw("int32", n, n * COUNT)
    starts = [rank * COUNT * own_block for rank in range(n)]
    blocks = np.concatenate([row[at : at + COUNT] for row, at in zip(rows, starts, strict=True)])

    def fresh():
        wholes = spread(comms, rows, "int32")
        return wholes, [x[at : at + COUNT] for x, at in zip(wholes, starts, strict=True)]

    wholes, parts = fresh()
    together(comms, "all_gather", parts, wholes)
    assert_hold(wholes, [blocks] * n)
    wholes, parts = fresh()
    together(comms, "gather", parts, only_at(root, wholes), root=root)
    assert_hold(wholes, [*rows[:root], blocks])
    wholes, parts = fresh()
    together(comms, "scatter", wholes, parts, root=root)
    assert_hold(parts, rows[root].reshape(n, COUNT))
    for op in ("sum", "avg"):
        wholes, parts = fresh()
        together(comms, "reduce_scatter", wholes, parts, op=op)
        assert_hold(parts, reduced(rows, op, "int32").reshape(n, COUNT))
    wholes, _ = fresh()
    together(comms, "reduce", wholes, root=root)
    assert_hold(wholes, [*rows[:root], reduced(rows, "sum", "int32")])
    wholes, _ = fresh()
    together(comms, "broadcast", wholes, root=root)
    assert_hold(wholes, [rows[root]] * n)
    wholes, _ = fresh()
    together(comms, "all_to_all", wholes)
    assert_hold(wholes, rows.reshape(n, n, COUNT).swapaxes(0, 1).reshape(n, -1))


def test_average_of_halves_does_not_overflow(comms):
    buffers = spread(comms, np.full((len(comms), COUNT), 60000), "float16")
    together(comms, "all_reduce", buffers, op="avg")
    assert_hold(buffers, [60000] * len(comms))


def test_average_of_integers_in_several_pieces(comms):
    n = len(comms)
    rows = draw("int32", n, n * ((1 << 20) // n + 3))
    outs = blank(comms, rows.shape[1] // n, "int32")
    together(comms, "reduce_scatter", spread(comms, rows, "int32"), outs, op="avg")
    assert_hold(outs, np.trunc(rows.sum(0, np.int64) / n).reshape(n, -1))


def test_messages_keep_their_order_beside_a_collective(comms):
    """With one rank, they are sends to itself."""
    n = len(comms)
    first, second = draw("int16", n, COUNT), draw("float64", n, 2)
    sent = [spread(comms, first, "int16"), spread(comms, second, "float64")]
    received = [blank(comms, COUNT, "int16"), blank(comms, 2, "float64")]
    with ccl.group():
        for rank, comm in enumerate(comms):
            if rank == 0:
                comm.barrier()
            for column in received:
                comm.recv(column[rank], (rank - 1) % n)
            for column in sent:
                comm.send(column[rank], (rank + 1) % n)
            if rank > 0:
                comm.barrier()
    assert_hold(received[0], np.roll(first, 1, 0))
    assert_hold(received[1], np.roll(second, 1, 0))


def test_nothing_is_queued_for_a_count_of_0(comms, standin, library):
    with standin.counting() as change:
        for comm in comms:
            empty = Buffer([1], "float32", comm.device)[0:0]
            comm.all_reduce(empty, op="avg")
            comm.gather(empty, empty, root=0)
            comm.all_to_all(empty)
            with ccl.group():
                comm.send(empty, 0)
                comm.recv(empty, 0)
    assert not [name for name, calls in change.items() if calls and name.startswith(library.prefix)]
