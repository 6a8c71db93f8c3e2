"""The aclnn stand-in, called directly: it must object to what CANN forbids."""

import contextlib
import ctypes
from ctypes import byref, c_double, c_int64, c_uint64, c_void_p

import pytest
import torch

NULL_ARGUMENT, INVALID_ARGUMENT, STEP_REFUSED = 161001, 161002, 561103
DTYPES = {
    torch.float32: 0,
    torch.float16: 1,
    torch.int8: 2,
    torch.int32: 3,
    torch.int64: 9,
    torch.uint64: 10,
    torch.float64: 11,
    torch.bfloat16: 27,
}
FORMAT_ND, HOST_TO_DEVICE, DEVICE_TO_HOST = 2, 1, 2


class RefusedError(Exception):
    pass


def int64s(values):
    return (c_int64 * len(values))(*values)


class Cann:
    def __init__(self, folder, cleanup):
        for part in ("nn", "transformer"):
            ctypes.CDLL(str(folder / f"libopapi_{part}.so"), ctypes.RTLD_GLOBAL)
        self.lib = ctypes.CDLL(None)
        self.cleanup = cleanup
        for kind in ("Tensor", "Scalar", "IntArray", "TensorList"):
            getattr(self.lib, f"aclCreate{kind}").restype = c_void_p
        self.lib.aclGetRecentErrMsg.restype = ctypes.c_char_p
        self.lib.aclInit(None)
        self.check(self.lib.aclrtSetDevice(0))

    def check(self, status):
        if status != 0:
            raise RefusedError(f"{status}: {self.lib.aclGetRecentErrMsg().decode()}")

    def allocate(self, size):
        address = c_void_p()
        self.check(self.lib.aclrtMalloc(byref(address), c_uint64(max(size, 1)), 0))
        self.cleanup.callback(self.lib.aclrtFree, address)
        return address

    def memcpy(self, to, source, size, kind):
        size = c_uint64(size)
        self.check(self.lib.aclrtMemcpy(c_void_p(to), size, c_void_p(source), size, kind))

    def create(self, kind, *arguments):
        handle = c_void_p(getattr(self.lib, f"aclCreate{kind}")(*arguments))
        self.check(0 if handle else -1)
        return handle

    def owned(self, kind, handle):
        self.cleanup.callback(getattr(self.lib, f"aclDestroy{kind}"), handle)
        return handle

    def describe(self, address, shape, strides, stored, dtype=torch.float32):
        view = int64s(shape), c_uint64(len(shape)), DTYPES[dtype], int64s(strides), c_int64(0)
        storage = int64s([stored]), c_uint64(1), c_void_p(address)
        return self.create("Tensor", *view, FORMAT_ND, *storage)

    def upload(self, tensor):
        size = tensor.untyped_storage().nbytes()
        address = self.allocate(size).value
        self.memcpy(address, tensor.data_ptr(), size, HOST_TO_DEVICE)
        self.uploads.append((tensor.data_ptr(), address, size))
        stored = size // tensor.element_size()
        return self.describe(address, tensor.shape, tensor.stride(), stored, tensor.dtype)

    def scalar(self, value):
        scalar = self.create("Scalar", byref(c_double(value)), DTYPES[torch.float64])
        return self.owned("Scalar", scalar)

    def convert(self, argument):
        """A tuple is an array of integers, and a list holds one tensor."""
        if isinstance(argument, torch.Tensor):
            return self.owned("Tensor", self.upload(argument))
        if isinstance(argument, tuple):
            array = self.create("IntArray", int64s(argument), c_uint64(len(argument)))
            return self.owned("IntArray", array)
        if isinstance(argument, list):
            tensors = self.create("TensorList", byref(self.upload(*argument)), c_uint64(1))
            return self.owned("TensorList", tensors)
        return {int: c_int64, float: c_double}.get(type(argument), lambda same: same)(argument)

    def plan(self, name, *arguments):
        self.uploads = []
        size, executor = c_uint64(), c_void_p()
        function = getattr(self.lib, f"aclnn{name}GetWorkspaceSize")
        self.check(function(*map(self.convert, arguments), byref(size), byref(executor)))
        return size, executor

    def launch(self, name, size, executor, workspace=None):
        workspace = workspace or self.allocate(size.value)
        self.check(getattr(self.lib, f"aclnn{name}")(workspace, size, executor, None))

    def download(self):
        for upload in self.uploads:
            self.memcpy(*upload, DEVICE_TO_HOST)

    def wait(self):
        return self.lib.aclrtSynchronizeStream(None)

    def run(self, name, *arguments):
        self.launch(name, *self.plan(name, *arguments))
        self.check(self.wait())
        self.download()


@pytest.fixture
def cann(standin):
    torch.default_generator.manual_seed(0)
    with standin.counting() as change, contextlib.ExitStack() as cleanup:
        yield Cann(standin.folder, cleanup)
    assert change["live tensors"] == change["live executors"] == 0


def floats(*shape):
    return torch.randn(shape)


def halves(*shape):
    return floats(*shape).half()


def attention(heads=4, kv_heads=2, size=16, block=16, layout="TND", queries=2, **changes):
    """One paged sequence of 20 keys."""
    query = halves(*([] if layout == "TND" else [1]), queries, heads, size)
    cache = halves(2, block, kv_heads * size)
    table = torch.tensor([[1, 0]], dtype=torch.int32)
    a = {"query": query, "cache": cache, "table": table, "keys": 20, "mask": None} | changes
    inputs = [a["query"], [a["cache"]], [a["cache"]], None, a["mask"], (queries,), (a["keys"],)]
    inputs += [None] * 7 + [a["table"]] + [None] * 12
    options = [heads, 0.25, 2**31 - 1, 2**31 - 1, layout.encode(), kv_heads]
    options += [0 if a["mask"] is None else 3, 0, block, 0, 0, 0, 0]
    return "FusedInferAttentionScoreV3", *inputs, *options, torch.empty_like(a["query"]), None


def rotary(heads=2, size=8, table_size=None, batch=1, mode=0):
    x, table = floats(batch, 1, heads, size), floats(1, 1, 1, table_size or size)
    return "RotaryPositionEmbedding", x, table, table, mode, torch.empty_like(x)


def kv_scatter(slots, dtype=torch.float16):
    key, value = (floats(2, 1, 8).to(dtype) for _ in range(2))
    keys, values = (torch.zeros(2, 4, 1, 8, dtype=dtype) for _ in range(2))
    options = None, None, None, b"Norm", None, None, None
    return "ScatterPaKvCache", key, keys, torch.tensor(slots), value, values, *options


def by_message(cases):
    return pytest.mark.parametrize(("call", "message"), cases, ids=[case[1] for case in cases])


WIDE = torch.zeros(2, dtype=torch.uint64)


@by_message(
    [
        (("Abs", None, floats(2)), f"{NULL_ARGUMENT}: self is null"),
        (("Abs", WIDE, WIDE), f"{INVALID_ARGUMENT}: self cannot be uint64"),
        (("Abs", floats(*[1] * 9), floats(*[1] * 9)), "more than 8 axes"),
        (("Abs", floats(2, 2), floats(2, 4)[:, :1].expand(2, 2)), "overlaps itself"),
        (("Mul", floats(1), floats(1), floats(2)), "out must have shape"),
        (("Mul", floats(2), floats(2), floats(2).int()), "from float32 to int32"),
        (("Matmul", floats(2, 2).bfloat16(), floats(2, 2), floats(2, 2), 0), "cannot be float32"),
        (("Matmul", floats(2, 2), floats(2, 2), floats(2, 2).T, 0), "out must be contiguous"),
        (("SwiGlu", floats(4, 2).T, 1, floats(2, 2)), "x must be contiguous"),
        (("RmsNorm", floats(2, 4), floats(4), 1e-5, floats(2, 4), None), "rstd is null"),
        (rotary(size=896), "below 896"),
        (rotary(table_size=1), "span the whole head"),
        (rotary(heads=500, batch=2, mode=1), "below 1000"),
        (kv_scatter([0, 1], torch.float32), "key or value cannot be float32"),
        (attention(query=floats(2, 4, 16)), "query cannot be float32"),
        (attention(heads=257, kv_heads=257), f"{STEP_REFUSED}: numHeads must be 1 to 256"),
        (attention(heads=65, kv_heads=1), "1 to 64 times"),
        (attention(size=272), "256 under TND"),
        (attention(size=24), "prefill must be a multiple of 16"),
        (attention(block=528), "up to 512"),
        (attention(layout="BSND"), "128 for a BSND prefill"),
        (attention(keys=33), "longer than its row"),
        (attention(layout="BSND", block=128, keys=130, cache=halves(1, 128, 32)), "fewer blocks"),
        (attention(mask=torch.ones(2, 20, dtype=torch.int8)), "2048 x 2048"),
    ]
)
def test_refuses_what_the_documents_forbid(cann, call, message):
    with pytest.raises(RefusedError, match=message):
        cann.plan(*call)


@by_message(
    [
        (("IndexSelect", floats(2), 0, torch.tensor([2]), floats(1)), "Select: an index is out"),
        (("InplaceIndexCopy", floats(2), 0, torch.tensor([2]), floats(1)), "Copy: an index is out"),
        (kv_scatter([0, -1]), "out of range"),
        (kv_scatter([3, 3]), "repeated"),
        (attention(table=torch.tensor([[0, 2]], dtype=torch.int32)), "block id"),
        (attention(mask=torch.ones(2048, 2048, dtype=torch.int8).tril()), "above the diagonal"),
    ]
)
def test_bad_data_is_a_fault_when_the_work_runs(cann, standin, call, message):
    cann.launch(call[0], *cann.plan(*call))
    assert not standin.take_faults()
    assert cann.wait() != 0
    assert message in standin.take_faults()[0]


def test_unequal_writes_to_one_index_leave_garbage(cann):
    table = torch.zeros(2, dtype=torch.int32)
    source = torch.tensor([1, 1, 2, 3], dtype=torch.int32)
    cann.run("InplaceIndexCopy", table, 0, torch.tensor([0, 0, 1, 1]), source)
    assert table.tolist() == [1, 0x7F7F7F7F]


def test_descriptors_must_be_aligned_device_memory_within_their_storage(cann, standin):
    address = cann.allocate(64).value
    with pytest.raises(RefusedError, match="negative"):
        cann.describe(address, [2], [-1], 2)
    with pytest.raises(RefusedError, match="within its storage"):
        cann.describe(address, [2], [2], 2)

    def plan_abs(data, stored):
        tensor = cann.owned("Tensor", cann.describe(data, [2], [1], stored))
        cann.plan("Abs", tensor, floats(2))

    with pytest.raises(RefusedError, match="aligned"):
        plan_abs(address + 16, 2)
    with pytest.raises(RefusedError, match="allocation's end"):
        plan_abs(address, 1000)
    with pytest.raises(RefusedError, match="not device memory"):
        plan_abs(floats(2).data_ptr(), 2)
    assert len(standin.take_faults()) == 2


def test_an_executor_runs_once_and_only_when_waited_for(cann, standin):
    x, out = -torch.ones(2), torch.zeros(2)
    plan = cann.plan("Abs", x, out)
    cann.launch("Abs", *plan)
    with pytest.raises(RefusedError, match="executor has been destroyed"):
        cann.launch("Abs", *plan)
    assert standin.take_faults()
    cann.download()
    assert out.tolist() == [0, 0]
    cann.wait()
    cann.download()
    assert out.tolist() == [1, 1]


def test_the_workspace_must_be_large_enough_and_outlive_the_work(cann, standin):
    call = "Softmax", floats(2, 4), 1, floats(2, 4)
    size, executor = cann.plan(*call)
    with pytest.raises(RefusedError, match="too small"):
        cann.launch("Softmax", c_uint64(size.value - 1), executor)
    workspace = c_void_p()
    cann.check(cann.lib.aclrtMalloc(byref(workspace), size, 0))
    cann.launch("Softmax", *cann.plan(*call), workspace)
    cann.lib.aclrtFree(workspace)
    assert cann.wait() != 0
    assert "freed" in standin.take_faults()[-1]


def test_descriptors_are_counted_and_a_list_takes_its_tensors_along(cann, standin):
    with standin.counting() as change:
        tensor = cann.describe(cann.allocate(4).value, [1], [1], 1)
    assert change["live tensors"] == 1
    cann.lib.aclDestroyTensorList(cann.create("TensorList", byref(tensor), c_uint64(1)))
    assert cann.lib.aclDestroyTensor(tensor) != 0
    assert "has been destroyed" in standin.take_faults()[0]


@pytest.mark.parametrize("function", ["aclCreateTensor", "aclnnAbsGetWorkspaceSize", "aclnnAbs"])
def test_errors_can_be_injected(cann, standin, function):
    with standin.failing(function, 361001), pytest.raises(RefusedError, match=function):
        cann.run("Abs", floats(2), floats(2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_convert_as_in_torch(cann, dtype):
    every = torch.arange(-(2**15), 2**15).short().view(dtype)
    wide = floats(2**16)
    cann.run("Cast", every, DTYPES[torch.float32], wide)
    torch.testing.assert_close(wide, every.float(), rtol=0, atol=0, equal_nan=True)
    ties = wide / 2 + wide.roll(1) / 2
    values = torch.cat([ties, ties.nextafter(wide), wide * 1.0004, wide / 3])
    narrow = torch.empty_like(values, dtype=dtype)
    cann.run("Cast", values, DTYPES[dtype], narrow)
    torch.testing.assert_close(narrow, values.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_attention_agrees_with_torch(cann):
    cache = halves(2, 16, 32)
    call = attention(cache=cache, mask=torch.ones(2048, 2048, dtype=torch.int8).triu(1))
    cann.run(*call)
    keys = cache.flip(0).view(32, 2, 16)[:20].transpose(0, 1).float()
    expected = torch.nn.functional.scaled_dot_product_attention(
        call[1].transpose(0, 1).float(),
        keys,
        keys,
        attn_mask=torch.ones(2, 20).tril(18).bool(),
        enable_gqa=True,
    )
    torch.testing.assert_close(call[-2], expected.transpose(0, 1).half())


def test_operators_outside_the_conformance_suite_agree_with_torch(cann):
    a, b, c, out = floats(2, 3, 20), floats(2, 4, 20).mT, floats(3, 1), floats(2, 3, 4)
    cann.run("Baddbmm", c, a, b, cann.scalar(2), cann.scalar(3), out, 0)
    torch.testing.assert_close(out, torch.baddbmm(c, a, b, beta=2, alpha=3))

    table, indices, out = floats(4, 5).T, torch.tensor([[4, 0], [2, 4]]), floats(2, 2, 4)
    cann.run("Embedding", table, indices, out)
    assert torch.equal(out, table[indices])

    _, key, keys, slots, value, values, *_ = call = kv_scatter([6, 1])
    cann.run(*call)
    assert torch.equal(keys.flatten(0, 1)[slots], key)
    assert torch.equal(values.flatten(0, 1)[slots], value)

    q, k, cos, sin = (floats(1, 3, heads, 128) for heads in (4, 2, 1, 1))
    expected = [x * cos + torch.cat([-x[..., 64:], x[..., :64]], -1) * sin for x in (q, k)]
    cann.run("ApplyRotaryPosEmbV2", q, k, cos, sin, 1, b"half")
    torch.testing.assert_close([q, k], expected)
