"""Addresses that a device's kernels could get wrong: far ones, and one misaligned among many."""

import ctypes
from dataclasses import replace

import infini.ops
import numpy as np
import pytest
from support.dtypes import is_float
from support.plain_calls import PLAIN_CALLS, model_calls, plain_call
from support.tensors import Argument, Tensor, Upload, dense_strides, tensors_of

# Past what a signed and an unsigned count of elements hold.
FAR = 2**32
# By operator: the argument that holds indices, how many of them a row has, and its tables.
INDEXED = {
    "embedding": ("input", 1, ["weight"]),
    "packed_embedding": ("input", 1, ["packed"]),
    "rotary_embedding": ("positions", 1, ["cos_sin_cache"]),
    "reshape_and_cache_flash": ("slot_mapping", 4, ["key_cache", "value_cache"]),
    "rotate_and_cache": ("slot_mapping", 4, ["key_cache", "value_cache"]),
    "paged_attention": ("block_table", 1, ["k_cache", "v_cache"]),
    "flash_attn_varlen_func": ("block_table", 1, ["k", "v"]),
    "flash_attn_with_kvcache": ("block_table", 1, ["k_cache", "v_cache"]),
}


@pytest.fixture(autouse=True)
def _only_on_a_device(device):
    if device == "cpu":
        pytest.skip("test_huge_strides.py and the random layouts cover the CPU")


def assert_alike(actual, expected, arguments):
    """Another path may sum in another order."""
    for name, values in expected.items():
        dtype = arguments[name].dtype
        error = 1e-4 if dtype == "float32" else 2e-2 if is_float(dtype) else 0
        np.testing.assert_allclose(actual[name], values, error, error, err_msg=name)


def on_device(arguments):
    # Packed weights must be dense and aligned, and a list's members have no name of their own.
    return {
        name: x
        for name, x in tensors_of(arguments).items()
        if name in arguments and name != "packed" and not x.host and all(x.shape)
    }


def calls_of(operator, device):
    calls = model_calls(operator, device)
    if operator == "expert_linear":
        # Enough tokens for a GPU to sort them by expert.
        calls.append(plain_call(operator, device, "float16", (20, 32)))
    return calls


def misaligned_copies(x):
    """Moved by an element, or by half of a 16-byte vector; or with only its first row aligned."""
    layouts = [(x.strides, shift) for shift in sorted({1, 8 // x.itemsize})]
    if len(x.shape) > 1:
        layouts.append((dense_strides((*x.shape[:-1], x.shape[-1] + 1)), 0))
    for strides, shift in layouts:
        moved = Tensor.allocate(x.shape, strides, x.dtype, shift, read=x.read, written=x.written)
        moved.stored()[...] = x.stored()
        yield moved


@pytest.mark.parametrize("operator", PLAIN_CALLS)
def test_one_misaligned_argument_among_aligned_ones(device, operator):
    for case, arguments in calls_of(operator, device):
        expected = case.run(arguments)
        for name, x in on_device(arguments).items():
            for moved in misaligned_copies(x):
                assert_alike(case.run(arguments | {name: moved}), expected, arguments)


def run_in_sparse_memory(standin, case, arguments, layouts):
    """`layouts` has, by name, the rows before the tensor's own and the stride of its first axis."""
    upload, views = Upload(arguments, case.device), {}
    with standin.sparse_memory() as allocate:
        for name, (skipped, stride) in layouts.items():
            x = arguments[name]
            far = replace(x, shape=(skipped + x.shape[0], *x.shape[1:]), offset=0)
            far.strides = (stride, *x.strides[1:])
            size = ((far.shape[0] - 1) * stride + x.strides[0]) * x.itemsize
            address = allocate(size)
            memory = (ctypes.c_char * size).from_address(address)
            views[name] = far.stored(memory)[skipped:]
            views[name][...] = x.stored()
            upload.arguments[name] = Argument(far, address, case.device)
        getattr(infini.ops, case.operator)(**upload.arguments)
        outputs = upload.outputs()
        for name in outputs.keys() & views.keys():
            near = replace(arguments[name], memory=arguments[name].memory.copy())
            near.stored()[...] = views[name]
            outputs[name] = near.values()
    return outputs


@pytest.mark.parametrize("operator", PLAIN_CALLS)
def test_rows_that_are_far_apart(standin, device, operator):
    for case, arguments in calls_of(operator, device):
        layouts = {
            name: (0, FAR // (x.shape[0] - 1) // 64 * 64 + 64)
            for name, x in on_device(arguments).items()
            if x.shape and x.shape[0] > 1
        }
        actual = run_in_sparse_memory(standin, case, arguments, layouts)
        assert_alike(actual, case.run(arguments), arguments)


@pytest.mark.parametrize("operator", INDEXED)
def test_indices_of_the_last_rows_of_a_large_dense_table(standin, device, operator):
    index, per_row, tables = INDEXED[operator]
    case, arguments = model_calls(operator, device)[-1]
    skipped = FAR // min(arguments[name].strides[0] for name in tables)
    moved = case.tensor(arguments[index].values() + skipped * per_row, arguments[index].dtype)
    layouts = {name: (skipped, arguments[name].strides[0]) for name in tables}
    actual = run_in_sparse_memory(standin, case, arguments | {index: moved}, layouts)
    assert_alike(actual, case.run(arguments), arguments)
