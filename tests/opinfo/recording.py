"""The ATen calls that PyTorch's OpInfo samples make, forwards and backwards."""

import contextlib
import functools
from dataclasses import dataclass

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .forms import inputs_of, is_left_out, public_name, spelled

FEW_SAMPLES = 5
DTYPES = (torch.float32, torch.int64, torch.bool, torch.bfloat16, torch.float64, torch.complex64)


@dataclass
class Call:
    name: str
    inputs: tuple
    # By our names. None if we have no way to pass one of them, or to receive a result.
    arguments: dict | None
    result_dtypes: list


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copied(tree):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), tree)


def _plain(value):
    if isinstance(value, torch.Tensor):
        dense = value.layout is torch.strided and not value.is_nested
        return dense and value.is_cpu and not value.is_quantized and _plain(value.dtype)
    if isinstance(value, torch.dtype):
        return not value.is_complex and not (value.is_floating_point and value.itemsize == 1)
    return not isinstance(value, complex)


def _named(overload, args, kwargs):
    arguments = {}
    for place, parameter in enumerate(overload._schema.arguments):
        if parameter.is_out or is_left_out(parameter):
            continue
        given = args[place] if place < len(args) else kwargs.get(parameter.name)
        value = parameter.default_value if given is None else given
        kind = str(parameter.real_type)
        if kind == "Tensor" and isinstance(value, int | float):
            value = torch.tensor(value)
        elif "ScalarType" in kind and isinstance(value, int):
            value = torch.ops.aten.empty.memory_format([0], dtype=value).dtype
        arguments[spelled(parameter)] = value
    return arguments


@functools.cache
def _composite_kernel(overload):
    """The dispatch key of the kernel that runs on the CPU, if that is made of other operators."""
    if not torch._C._dispatch_has_kernel(overload.name()):
        return None
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    keys = torch.DispatchKey
    if has_kernel(keys.CPU) or overload.is_view:
        return None
    composite = (keys.CompositeExplicitAutograd, keys.CompositeImplicitAutograd)
    return next(filter(has_kernel, composite), None)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, overload, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        arguments = _named(overload, args, kwargs)
        arguments = copied(arguments) if all(map(_plain, tree_leaves(arguments))) else None
        if arguments is not None and (key := _composite_kernel(overload)):
            # Its parts are calls too.
            with self:
                result = overload._op_dk(key, *args, **kwargs)
        else:
            result = overload(*args, **kwargs)
        if not all(map(_plain, tensors_in(result))):
            arguments = None
        dtypes = [getattr(leaf, "dtype", None) for leaf in tree_leaves(result)]
        name = public_name(overload.overloadpacket.__name__)
        self.calls.append(Call(name, inputs_of(overload), arguments, dtypes))
        return result


def _samples(info, dtype, full, requires_grad=False):
    torch.default_generator.manual_seed(0)
    # `sample_inputs` would inspect the call stack, which takes longer than all the rest.
    samples = list(info.sample_inputs_func(info, "cpu", dtype, requires_grad))
    # The first samples are often scalars or empty.
    return samples if full else samples[:: -max(1, len(samples) // FEW_SAMPLES)]


def _forwards(function, sample):
    # Composite operators reach a dispatch mode whole only where there is no autograd.
    with torch.inference_mode():
        input, args, kwargs = copied((sample.input, sample.args, sample.kwargs))
        with Recorder() as recorder:
            function(input, *args, **kwargs)
    return recorder.calls


def _backwards(function, sample):
    with Recorder() as recorder:
        results = tensors_in(function(sample.input, *sample.args, **sample.kwargs))
        results = [result for result in results if result.requires_grad]
        torch.autograd.backward(results, list(map(torch.randn_like, results)))
    return recorder.calls


def _runs(info, full):
    dtypes = [dtype for dtype in DTYPES if info.supports_dtype(dtype, "cpu")]
    functions = [info.op, info.inplace_variant, *(alias.op for alias in info.aliases)]
    for dtype in dtypes[: None if full else 2]:
        for sample in _samples(info, dtype, full):
            yield from ((_forwards, function, sample) for function in filter(None, functions))
    if torch.float32 in info.supported_backward_dtypes("cpu"):
        for sample in _samples(info, torch.float32, full, requires_grad=True):
            yield _backwards, info.op, sample


def recorded_calls(full):
    for info in op_db:
        for run, function, sample in _runs(info, full):
            calls = []
            # Not every variant takes every sample: in place, for one, nothing broadcasts.
            with contextlib.suppress(Exception):
                calls = run(function, sample)
            yield from calls
