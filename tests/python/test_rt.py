"""infini.rt: tensors, devices and backends."""

import importlib.metadata
import pickle
import weakref

import infini
import numpy as np
import pytest
import torch
from infini import _core, rt
from support.platforms import TORCH_DEVICE_TYPES


def test_a_new_tensor_is_zeros(device):
    tensor = rt.Tensor((2, 3), "int16", device)
    assert (tensor.shape, tensor.stride(), tensor.dtype) == ((2, 3), (3, 1), "int16")
    assert (tensor.device.type, tensor.device.index) == (device, 0)
    assert repr(tensor) == f"Tensor((2, 3), dtype='int16', device='{device}:0')"
    assert tensor.numpy().tolist() == [[0] * 3] * 2


@pytest.mark.parametrize("dtype", ["float16", torch.float16, np.float16, np.dtype("e")], ids=repr)
def test_a_dtype_has_several_spellings(dtype):
    assert rt.Tensor(1, dtype).dtype == "float16"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([(2, -1)], ValueError, "extent of shape must be from 0 .* -1"),
        ([(2.0,)], TypeError, "extent of shape must be an integer, but is float"),
        ([None], TypeError, "shape must be .* but is None"),
        ([(1,) * 65], ValueError, "at most 64 axes"),
        ([(2**40, 2**40)], ValueError, r"fewer than 2\^63 bytes"),
        ([(0, 2**40, 2**40)], ValueError, r"fewer than 2\^63 bytes"),
        ([2**58], MemoryError, "cannot allocate"),
        ([2**58], RuntimeError, "cannot allocate"),
        ([1, "complex64"], TypeError, "dtype must be one of .* complex64"),
        ([1, "int8", "tpu"], ValueError, "device must be .* 'tpu'"),
        ([1, "int8", "cpu:-1"], ValueError, "index of 0 or more"),
        ([1, "int8", "cpu:1x"], ValueError, "index of 0 or more"),
        ([1, "int8", "mars"], ValueError, "mars is not built in"),
        ([1, "int8", 0], TypeError, "device must be a string or a device object, but is int"),
    ],
)
def test_a_wrong_tensor_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        rt.Tensor(*arguments)


def test_the_error_for_an_absent_platform_lists_the_installed_ones():
    with pytest.raises(ValueError, match="thead is not built in") as error:
        rt.Tensor(1, device="thead")
    installed = {each["name"] for each in _core.backends() if each["installed"]}
    listed = str(error.value).rpartition("has: ")[2].split(", ")
    assert listed == [platform for platform in TORCH_DEVICE_TYPES if platform in installed]


def test_dlpack_names_the_device_as_the_platform_s_pytorch_does(device):
    codes = {"cpu": 1, "hygon": 10, "ascend": 12, "cambricon": 12, "moore": 12}
    assert rt.Tensor(1, device=device).__dlpack_device__() == (codes.get(device, 2), 0)


@pytest.mark.parametrize("dtype", [None, "int32"])
@pytest.mark.parametrize("index", [..., np.s_[::-1, ::2], np.s_[:0], np.s_[1, 1, ...]], ids=str)
def test_to_makes_a_contiguous_copy(device, index, dtype):
    source = np.arange(12, dtype=np.float32).reshape(3, 4)[index]
    copy = rt.Tensor.from_dlpack(source).to(device, dtype).to("cpu").numpy()
    np.testing.assert_array_equal(copy, source.astype(dtype or "float32"), strict=True)
    assert copy.flags.c_contiguous
    assert not np.shares_memory(copy, source)


def test_numpy_and_torch_share_a_cpu_tensor_and_outlive_it():
    tensor = rt.Tensor(3)
    views = [tensor.numpy(), torch.from_dlpack(tensor), torch.from_dlpack(tensor.__dlpack__())]
    assert tensor.__dlpack_device__() == (1, 0)
    del tensor
    for position, view in enumerate(views):
        view[position] = position + 1
    assert [view.tolist() for view in views] == [[1, 2, 3]] * 3


def test_every_dtype_is_exported():
    for dtype in rt.capabilities("cpu").dtypes:
        assert torch.from_dlpack(rt.Tensor((), dtype)).dtype == getattr(torch, dtype)
    with pytest.raises(TypeError, match="NumPy has no bfloat16"):
        rt.Tensor(1, "bfloat16").numpy()


@pytest.mark.parametrize(
    "export",
    [
        lambda tensor: tensor,
        rt.Tensor.numpy,
        rt.Tensor.__dlpack__,
        lambda tensor: tensor.__dlpack__(max_version=(1, 0)),
        torch.from_dlpack,
    ],
)
def test_shared_memory_lives_exactly_as_long_as_its_last_user(export):
    source = np.ones(2)
    alive = weakref.ref(source)
    user = export(rt.Tensor.from_dlpack(source))
    del source
    assert alive() is not None
    del user
    assert alive() is None


def test_a_shared_torch_tensor_may_move_to_another_storage():
    source = torch.ones(2)
    storage = weakref.ref(source.untyped_storage())
    shared = rt.Tensor.from_dlpack(source)
    source.data = torch.zeros(2)
    assert storage() is not None
    assert shared.numpy().tolist() == [1, 1]


def test_read_only_memory_stays_so_until_copied():
    tensor = rt.Tensor.from_dlpack(np.frombuffer(b"ab", np.uint8))
    assert not tensor.numpy().flags.writeable
    assert tensor.to("cpu").numpy().flags.writeable
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    with pytest.raises(BufferError, match="dl_device"):
        tensor.__dlpack__(max_version=(1, 0), dl_device=(2, 0))


def test_devices_are_values():
    device = rt.Device("npu:1")
    assert (device.type, device.index, str(device)) == ("ascend", 1, "ascend:1")
    assert {device, rt.Device(device), pickle.loads(pickle.dumps(device))} == {device}
    assert rt.Device(torch.device("cpu")) == rt.Device("cpu:0") != device
    assert device != 1


def test_a_present_device_answers_queries(device):
    capabilities = rt.capabilities(device)
    assert "float32" in capabilities.dtypes
    assert f"kv_block_size={capabilities.kv_block_size}," in repr(capabilities)
    assert rt.device_count(device) >= 1
    assert rt.synchronize(device) is None


def test_an_absent_platform_has_no_devices():
    assert rt.device_count("mars") == 0
    for query in (rt.capabilities, rt.synchronize):
        with pytest.raises(ValueError, match="mars is not built in"):
            query("mars")


def test_backends_cover_every_platform():
    backends = infini._core.backends()
    platforms = "cpu nvidia cambricon ascend metax moore iluvatar hygon"
    assert " ".join(backend["name"] for backend in backends[:8]) == platforms
    assert backends[0]["devices"]
    assert "instruction_set" in backends[0]["details"]
    assert all(backend["loaded"] or backend["error"] for backend in backends)


def test_the_version_is_the_distribution_s():
    assert infini.__version__ == importlib.metadata.version("infini-stack")


def test_numpy_converts_a_tensor(device):
    tensor = rt.Tensor.from_dlpack(np.arange(3, dtype=np.int16)).to(device)
    np.testing.assert_array_equal(np.asarray(tensor), np.int16([0, 1, 2]), strict=True)
    np.testing.assert_array_equal(np.asarray(tensor, "f"), np.float32([0, 1, 2]), strict=True)
    assert (np.asarray(tensor).ctypes.data == tensor.data_ptr()) == (device == "cpu")
    assert np.array(tensor).ctypes.data != tensor.data_ptr()
    with pytest.raises(ValueError, match="copy"):
        np.asarray(tensor, "f", copy=False)
