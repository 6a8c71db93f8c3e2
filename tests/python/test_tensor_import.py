"""What counts as a tensor, and what is refused."""

import ctypes
import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from infini import ops, rt
from torch._subclasses import FakeTensorMode

DTYPES = rt.capabilities("cpu").dtypes


def duck(tensor, **changes):
    members = {
        "data_ptr": tensor.data_ptr,
        "shape": tuple(tensor.shape),
        "stride": tensor.stride,
        "dtype": tensor.dtype,
        "device": SimpleNamespace(type="cpu", index=None),
    }
    return SimpleNamespace(**{**members, **changes})


class Dlpack:
    def __init__(self, tensor):
        self.tensor = tensor
        self.exports = 0

    def __dlpack__(self, **options):
        self.exports += 1
        return self.tensor.__dlpack__(**options)


class LegacyDlpack(Dlpack):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()


def exchange_api():
    """A C exchange table of another framework: it only exports, by way of PyTorch's."""
    name = b"dlpack_exchange_api"
    table_type = ctypes.c_void_p * 7
    export_type = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    theirs = table_type.from_address(open_capsule(torch.Tensor.__dlpack_c_exchange_api__, name))
    export = export_type(lambda wrapper, out: export_type(theirs[3])(wrapper.tensor, out))
    table = table_type(theirs[0], None, None, ctypes.cast(export, ctypes.c_void_p))
    return new_capsule(table, name, None), (table, export, name)


class Exchanged:
    __dlpack_c_exchange_api__, _referents = exchange_api()

    def __init__(self, tensor):
        self.tensor = tensor


class Subclass(torch.Tensor):
    pass


KINDS = {
    "torch": lambda tensor: tensor,
    "subclass": lambda tensor: tensor.as_subclass(Subclass),
    "numpy": torch.Tensor.numpy,
    "duck": duck,
    "dlpack": Dlpack,
    "legacy_dlpack": LegacyDlpack,
    "exchange_table": Exchanged,
    "ours": rt.Tensor.from_dlpack,
}


@pytest.fixture(params=KINDS)
def wrap(request):
    return KINDS[request.param]


def test_every_dtype_and_stride_arrives_with_no_copy(wrap):
    for dtype in DTYPES:
        if dtype == "bfloat16" and wrap is KINDS["numpy"]:
            continue
        tensor = torch.zeros(4, 6, dtype=getattr(torch, dtype))[1:, 1::2].T
        seen = rt.Tensor.from_dlpack(wrap(tensor))
        assert (seen.dtype, seen.shape, seen.stride()) == (dtype, (3, 3), (2, 6))
        assert seen.data_ptr() == tensor.data_ptr()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 1, 2, 1, 2, 1, 2)])
def test_any_rank_is_read_and_written(wrap, shape):
    x, out = torch.rand(shape), torch.zeros(shape)
    ops.add(wrap(x), wrap(x), wrap(out))
    assert torch.equal(out, 2 * x)


def test_parameters_and_tensors_in_a_graph_are_taken():
    weight, out = torch.nn.Parameter(torch.ones(2)), torch.nn.Parameter(torch.zeros(2))
    ops.add(weight, weight * 2, out)
    assert out.tolist() == [3, 3]


def test_numpy_strides_may_be_negative_or_zero():
    x, out = np.arange(4.0), np.zeros(4)
    ops.add(x, np.broadcast_to(10.0, 4), out[::-1])
    assert out.tolist() == [13, 12, 11, 10]


def test_a_tensor_is_exported_once_however_many_overloads_are_tried():
    ids, weight, out = Dlpack(np.array([0])), Dlpack(np.ones((1, 2), "f")), np.ones((1, 2), "f")
    ops.embedding(ids, weight, padding_idx=0, scale_grad_by_freq=0, sparse=0, out=out)
    assert (ids.exports, weight.exports) == (1, 1)


@pytest.mark.parametrize("through", [np.asarray, Dlpack, rt.Tensor.from_dlpack])
def test_read_only_memory_is_read_and_never_written(through):
    frozen = through(np.frombuffer(np.array([3, 4], "f").tobytes(), "f").reshape(1, 2))
    ids, out = np.array([0]), np.zeros((1, 2), "f")
    with pytest.raises(ValueError, match=r"add: out is written, .* read-only"):
        ops.add(out, out, frozen)
    with pytest.raises(ValueError, match=r"weight is written, .* read-only"):
        ops.embedding(ids, frozen, None, 1.0, 2.0, False, False, out)
    ops.embedding(ids, frozen, None, None, 2.0, False, False, out)
    assert out.tolist() == [[3, 4]]


def fake_tensor():
    with FakeTensorMode():
        return torch.ones(4)[2:]


def freed_tensor():
    tensor = torch.ones(4)[2:]
    tensor.untyped_storage().resize_(0)
    return tensor


LIVE = torch.ones(2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: np.ones(2, ">f4"), TypeError, "native byte order, but is >f4"),
        (lambda: np.ones(2, np.complex64), TypeError, "complex64"),
        (lambda: np.ones(2, np.longdouble), TypeError, "float128"),
        (lambda: np.ones(2, object), TypeError, "object"),
        (lambda: np.ones(2, "datetime64[s]"), TypeError, "datetime64"),
        (lambda: np.ones(2, "f4,i1")["f0"], ValueError, "steps by 5 bytes"),
        (lambda: np.zeros(9, np.uint8)[1:].view("f"), ValueError, "aligned"),
        (lambda: torch.ones(2, dtype=torch.complex64), TypeError, "complex64"),
        (lambda: torch.ones(2).to(torch.float8_e5m2), TypeError, "float8_e5m2"),
        (lambda: torch.ones(2, device="meta"), ValueError, "meta"),
        (lambda: torch.ones(2).to_sparse(), TypeError, "dense"),
        (lambda: torch.ones(2).to_mkldnn(), TypeError, "dense"),
        (lambda: torch.nested.nested_tensor([LIVE, LIVE]), TypeError, "dense"),
        (lambda: torch.tensor([1j, 2j]).conj().imag, ValueError, "resolve_neg"),
        (lambda: torch._efficientzerotensor(2), ValueError, "no memory"),
        (fake_tensor, TypeError, "FakeTensor"),
        (freed_tensor, ValueError, "no memory"),
        (lambda: duck(LIVE, data_ptr=lambda: 0), ValueError, "null"),
        (lambda: duck(LIVE, shape=(-2,)), ValueError, "extent must be from 0"),
        (lambda: duck(LIVE, shape=(2, 1)), ValueError, "an entry for each axis"),
        (lambda: duck(LIVE, stride=lambda: (2**62,)), ValueError, "no memory can hold"),
        (lambda: duck(LIVE, dtype="float"), TypeError, "but is float"),
        (lambda: duck(LIVE, device="mars:1"), ValueError, "must be on cpu:0.* mars:1"),
        (lambda: SimpleNamespace(data_ptr=LIVE.data_ptr), AttributeError, "'device'"),
        (lambda: SimpleNamespace(__dlpack__=lambda **_: 1), TypeError, "capsule"),
    ],
)
def test_a_tensor_that_cannot_be_read_is_refused_by_name(make, error, message):
    out = torch.zeros(2)
    with pytest.raises(error, match=f"add: other .*{message}"):
        ops.add(LIVE, make(), out)
    assert out.tolist() == [0, 0]


def test_a_device_that_is_not_built_in_is_a_value_error():
    tensor = duck(LIVE, device=SimpleNamespace(type="mars", index=0))
    with pytest.raises(ValueError, match="mars is not built in"):
        ops.add(tensor, tensor, tensor)


def test_an_interrupt_inside_a_tensor_is_not_swallowed():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ops.add(LIVE, duck(LIVE, data_ptr=interrupt), torch.zeros(2))


@pytest.mark.parametrize("size", [1, 2**15])
def test_calls_keep_no_reference(wrap, size):
    tensor = torch.zeros(size)
    argument = wrap(tensor)
    before = sys.getrefcount(argument), sys.getrefcount(tensor)
    ops.add(argument, argument, out=argument)
    with pytest.raises(ValueError, match="other"):
        ops.add(argument, np.ones((2, 2), "f"), argument)
    assert (sys.getrefcount(argument), sys.getrefcount(tensor)) == before
    storage = weakref.ref(tensor.untyped_storage())
    del argument, tensor
    assert storage() is None


def test_short_lived_tensor_classes_are_neither_confused_nor_hoarded():
    out, classes = np.zeros(1), []
    for number in range(64):
        classes.append(weakref.ref(array := type("Array", (np.ndarray,), {})))
        wrapper = type("Wrapper", (Dlpack,), {})
        ops.add(np.full(1, float(number)).view(array), wrapper(np.ones(1)), out)
        assert out[0] == number + 1
    gc.collect()
    assert classes[0]() is None
