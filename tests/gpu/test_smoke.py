"""Each vendor's header at work: its types, shuffle, BLAS, graphs and collectives."""

import numpy as np
import pytest
from infini import ops, rt
from support.device_ranks import assert_hold, connected, devices_of, spread, together
from support.runtime_calls import Resources, call, result

pytestmark = pytest.mark.usefixtures("standin")

THREAD_LOCAL = 1


@pytest.fixture(params=["float32", "float16", "bfloat16"])
def dtype(request):
    return request.param


def upload(values, dtype, device):
    exact = rt.Tensor.from_dlpack(np.asarray(values, np.float32)).to(device)
    tensor = rt.Tensor(exact.shape, dtype=dtype, device=device)
    ops.cast(exact, tensor)
    return tensor


def download(tensor):
    exact = rt.Tensor(tensor.shape, dtype="float32", device=tensor.device)
    ops.cast(tensor, exact)
    return exact.numpy()


def small_integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape)


@pytest.mark.parametrize("width", [40, 2000])
def test_a_norm(device, dtype, width):
    x, weight = small_integers(5, width), small_integers(width)
    out = upload(np.zeros_like(x), dtype, device)
    ops.rms_norm(upload(x, dtype, device), upload(weight, dtype, device), 1e-5, out)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight
    np.testing.assert_allclose(download(out), expected, rtol=1e-2)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_product(device, dtype, rows):
    a, b = small_integers(rows, 48), small_integers(48, 24)
    out = upload(np.zeros((rows, 24)), dtype, device)
    ops.matmul(upload(a, dtype, device), upload(b, dtype, device), out)
    np.testing.assert_array_equal(download(out), a @ b)


def test_a_graph_runs_at_each_launch_and_not_at_its_capture(standin, device):
    x, graph = upload(np.ones(300), "float32", device), np.zeros(1, np.uintp)
    with standin.no_leaks(), Resources() as own:
        stream = own.stream()
        call("StreamBeginCapture", stream, THREAD_LOCAL)
        ops.add(x, x, x, stream=stream)
        call("StreamEndCapture", stream, graph)
        executable = result("GraphInstantiate", graph.item())
        own.callback(call, "GraphExecDestroy", executable)
        call("GraphDestroy", graph.item())
        for expected in (1, 2, 4):
            assert (x.numpy() == expected).all()
            call("GraphLaunch", executable, stream)


def test_an_all_reduce(device, dtype):
    with connected(devices_of(device, 2)) as comms:
        buffers = spread(comms, [[1, 2], [10, 20]], dtype)
        together(comms, "all_reduce", buffers)
        assert_hold(buffers, [[11, 22]] * 2)
