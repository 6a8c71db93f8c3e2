"""The CNNL stand-in, called directly: it must object to what CNNL is not known to accept."""

import contextlib
import ctypes
import threading
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p

import pytest
import torch

DTYPES = {torch.float16: 1, torch.float32: 2, torch.int32: 6, torch.uint8: 7, torch.int64: 9}
LAYOUT_ARRAY, HOST_TO_DEVICE, DEVICE_TO_HOST, POINTER_MODE_HOST = 4, 0, 2, 1
HALF_TO_FLOAT, FLOAT_TO_UINT8, LOW_DIMENSION = 102, 207, 2
ALLOW_TF32, COMPUTE_TYPE, FLOAT = 0, 7, 2
WORKSPACE = object()


class RefusedError(Exception):
    pass


class Neuware:
    def __init__(self, folder, cleanup, capfd):
        self.lib = ctypes.CDLL(str(folder / "libcnnl.so"))
        self.cleanup, self.capfd = cleanup, capfd
        self.uploads = {}
        self.queue = c_void_p()
        self.call("cnrtSetDevice", 0)
        self.call("cnrtQueueCreate", byref(self.queue))
        cleanup.callback(self.lib.cnrtQueueDestroy, self.queue)
        self.handle = self.create("")
        self.call("cnnlSetQueue", self.handle, self.queue)

    def call(self, function, *arguments):
        if getattr(self.lib, function)(*arguments) != 0:
            raise RefusedError(self.capfd.readouterr().err)

    def create(self, kind):
        handle = c_void_p()
        self.call(f"cnnlCreate{kind}", byref(handle))
        self.cleanup.callback(getattr(self.lib, f"cnnlDestroy{kind}"), handle)
        return handle

    def allocate(self, size):
        address = c_void_p()
        self.call("cnrtMalloc", byref(address), c_size_t(size))
        self.cleanup.callback(self.lib.cnrtFree, address)
        return address

    def describe(self, tensor):
        desc, lengths = self.create("TensorDescriptor"), c_int64 * tensor.ndim
        layout = LAYOUT_ARRAY, DTYPES[tensor.dtype], tensor.ndim
        sizes = lengths(*tensor.shape), lengths(*tensor.stride())
        self.call("cnnlSetTensorDescriptorEx_v2", desc, *layout, *sizes)
        return desc

    def upload(self, tensor):
        """Views of one tensor share their device memory."""
        storage = tensor.untyped_storage()
        host, size = storage.data_ptr(), storage.nbytes()
        if host not in self.uploads:
            address = self.allocate(size)
            self.call("cnrtMemcpy", address, c_void_p(host), c_size_t(size), HOST_TO_DEVICE)
            self.uploads[host] = address, storage
        return c_void_p(self.uploads[host][0].value + tensor.data_ptr() - host)

    def expand(self, argument):
        if isinstance(argument, torch.Tensor):
            return self.describe(argument), self.upload(argument) if argument.numel() else None
        if argument is WORKSPACE:
            return self.allocate(4096), c_size_t(4096)
        return (argument,)

    def launch(self, name, *arguments):
        expanded = [part for argument in arguments for part in self.expand(argument)]
        self.call(f"cnnl{name}", self.handle, *expanded)

    def wait(self):
        return self.lib.cnrtQueueSync(self.queue)

    def download(self):
        for host, (address, storage) in self.uploads.items():
            size = c_size_t(storage.nbytes())
            self.call("cnrtMemcpy", c_void_p(host), address, size, DEVICE_TO_HOST)

    def run(self, *call):
        self.launch(*call)
        assert self.wait() == 0
        self.download()

    def product(self, a, b, out, allow_tf32=None):
        """The arguments of `out = a @ b`."""
        desc, algo = self.create("MatMulDescriptor"), self.create("MatMulAlgo")
        self.call("cnnlSetMatMulDescAttr", desc, COMPUTE_TYPE, byref(c_int(FLOAT)), c_size_t(4))
        if allow_tf32 is not None:
            value = byref(c_int(allow_tf32))
            self.call("cnnlSetMatMulDescAttr", desc, ALLOW_TF32, value, c_size_t(4))
        result, count = self.create("MatMulHeuristicResult"), c_int()
        tensors = map(self.describe, (a, b, out, out))
        self.launch("GetMatMulAlgoHeuristic", desc, *tensors, None, 1, byref(result), byref(count))
        self.call("cnnlGetMatMulHeuristicResult", result, algo, byref(c_size_t()))
        alpha, beta = byref(c_float(1)), byref(c_float(0))
        return "MatMul_v2", desc, algo, alpha, a, b, beta, out, WORKSPACE, out


@pytest.fixture
def neuware(standin, capfd):
    with contextlib.ExitStack() as cleanup:
        yield Neuware(standin.folder, cleanup, capfd)


def ones(*shape):
    return torch.ones(shape)


def longs(*values):
    return torch.tensor(values)


def cumsum(*workspace):
    return "Cumsum_v2", ones(4), 0, False, False, 0, ones(4), *workspace


def index_copy(index, deterministic=True):
    table, source = ones(2), ones(len(index))
    return "IndexCopy", 0, deterministic, table, source, index, WORKSPACE, table


def by_message(cases):
    return pytest.mark.parametrize(("call", "message"), cases, ids=[case[1] for case in cases])


SHARED = ones(4)


@by_message(
    [
        (("Abs", None, None, ones(2)), "x is null"),
        (("Abs", longs(1), longs(1)), "x cannot be int64"),
        (("Abs", ones(0), ones(0)), "x is empty"),
        (("Abs", ones(), ones()), "rank must be 1 to 8"),
        (("Abs", ones(2, 2).T, ones(2, 2)), "x must be contiguous"),
        (("Abs", SHARED[:3], SHARED[1:]), "overlaps an input"),
        (("Copy_v2", ones(2), ones(2).half(), WORKSPACE), "y cannot be float16"),
        (("Copy_v2", ones(1), ones(2), WORKSPACE), "y must have shape"),
        (("Copy_v2", ones(2), ones(1).expand(2), WORKSPACE), "y overlaps itself"),
        (("Copy_v2", ones(2, 2).T, ones(2, 2), None, c_size_t(0)), "workspace is too small"),
        (("CastDataType", ones(2), HALF_TO_FLOAT, ones(2)), "x cannot be float32"),
        (("Tri_v2", 0, True, ones(2, 2).byte(), ones(2, 2).byte()), "x cannot be uint8"),
        (("SoftmaxForward", 0, LOW_DIMENSION, None, ones(2), None, ones(2)), "must have rank 3"),
        (("IndexSelect", -1, ones(2), longs(0), ones(1)), "dim is out of range"),
        (index_copy(longs(0).int()), "index cannot be int32"),
    ]
)
def test_refuses_what_torch_mlu_never_passes(neuware, call, message):
    with pytest.raises(RefusedError, match=message):
        neuware.launch(*call)


@by_message(
    [
        (("IndexSelect", 0, ones(2), longs(2), ones(1)), "Select: an index is out of range"),
        (index_copy(longs(-1)), "Copy: an index is out of range"),
        (index_copy(longs(1, 1), deterministic=False), "an index is repeated"),
    ]
)
def test_bad_data_is_a_fault_when_the_work_runs(neuware, standin, call, message):
    neuware.launch(*call)
    assert not standin.take_faults()
    assert neuware.wait() != 0
    assert message in standin.take_faults()[0]


def test_work_is_deferred_but_host_values_are_read_at_the_call(neuware):
    out, value = ones(2), c_float(5)
    neuware.launch("Fill_v3", POINTER_MODE_HOST, byref(value), out)
    value.value = 7
    neuware.download()
    assert out.tolist() == [1, 1]
    neuware.wait()
    neuware.download()
    assert out.tolist() == [5, 5]


def test_the_workspace_is_overwritten_and_must_outlive_the_work(neuware, standin):
    size = c_size_t()
    neuware.launch("GetCumsumWorkspaceSize", neuware.describe(ones(4)), 0, byref(size))
    workspace = torch.zeros(size.value, dtype=torch.uint8)
    neuware.run(*cumsum(neuware.upload(workspace), size))
    assert workspace.all()

    freed = c_void_p()
    neuware.call("cnrtMalloc", byref(freed), size)
    neuware.call("cnrtFree", freed)
    neuware.launch(*cumsum(freed, size))
    assert neuware.wait() != 0
    assert "freed" in standin.take_faults()[0]


def test_a_handle_serves_its_device_and_the_thread_that_set_its_queue(neuware, standin):
    x = ones(2)
    arguments = neuware.handle, *neuware.expand(x), *neuware.expand(x)

    def use_on(device):
        neuware.call("cnrtSetDevice", device)
        neuware.lib.cnnlAbs(*arguments)

    for device, message in enumerate(["has not set the handle's queue", "another device's"]):
        thread = threading.Thread(target=use_on, args=[device])
        thread.start()
        thread.join()
        assert message in standin.take_faults()[0]


def test_host_memory_is_no_operand(neuware, standin):
    x = ones(2)
    with pytest.raises(RefusedError, match="not device memory"):
        neuware.launch("Abs", neuware.describe(x), c_void_p(x.data_ptr()), x)
    assert standin.take_faults()


@pytest.mark.parametrize("kind", ["TensorDescriptor", "ReduceDescriptor", "MatMulAlgo"])
def test_leaks_and_double_frees_are_found(neuware, standin, kind):
    handle = c_void_p()
    with standin.counting() as change:
        neuware.call(f"cnnlCreate{kind}", byref(handle))
    assert sum(count for name, count in change.items() if name.startswith("live ")) == 1
    neuware.call(f"cnnlDestroy{kind}", handle)
    with pytest.raises(RefusedError, match="has been destroyed"):
        neuware.call(f"cnnlDestroy{kind}", handle)
    assert standin.take_faults()


@pytest.mark.parametrize(("allow_tf32", "expected"), [(None, 1), (1, 1), (0, 1 + 2**-12)])
def test_products_lose_bits_unless_tf32_is_turned_off(neuware, allow_tf32, expected):
    out = torch.zeros(2, 1)
    neuware.run(*neuware.product(ones(2, 1) + 2**-12, ones(1, 1), out, allow_tf32))
    assert out[0].item() == expected


def test_a_product_needs_its_own_algorithm_and_its_leading_dimensions(neuware):
    with pytest.raises(RefusedError, match="found nothing"):
        neuware.product(ones(1, 1), ones(1, 1), ones(1, 1))
    small = neuware.product(ones(2, 1), ones(1, 1), ones(2, 1))
    large = neuware.product(ones(2, 2), ones(2, 2), ones(2, 2))
    with pytest.raises(RefusedError, match="not chosen for these matrices"):
        neuware.launch(*small[:3], *large[3:])
    with pytest.raises(RefusedError, match="a has strides other than"):
        neuware.product(ones(2, 4)[:, :2], ones(2, 2), ones(2, 2))


def test_casts_to_integers_do_not_wrap(neuware):
    out = torch.ones(3, dtype=torch.uint8)
    neuware.run("CastDataType", torch.tensor([-1, 2.9, 256]), FLOAT_TO_UINT8, out)
    assert out.tolist() == [0, 2, 255]


@pytest.mark.parametrize(("stable", "expected"), [(True, [0, 1]), (False, [2, 1])])
def test_ties_keep_their_order_only_on_request(neuware, stable, expected):
    order = longs(9, 9)
    neuware.run("TopKTensor_v3", ones(3), 2, 0, True, True, stable, WORKSPACE, ones(2), order)
    assert order.tolist() == expected
