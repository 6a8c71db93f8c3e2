"""Tensors as strided views of fenced, poisoned bytes, and their copies on a device."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import infini.rt
import numpy as np

from support.dtypes import decode, encode, storage

GUARD_BYTES = 256
# Both are NaN in every float type. They differ, so that copying a gap to a gap shows.
_INPUT_POISON = 0x7FFB
_OUTPUT_POISON = 0xFFF5


def _poisoned(size, written):
    poison = _OUTPUT_POISON if written else _INPUT_POISON
    return np.full(size // 2 + 1, poison, np.uint16).view(np.uint8)


@dataclass(eq=False)
class Tensor:
    """`strides` counts elements, and `offset` bytes."""

    memory: np.ndarray
    offset: int
    shape: tuple
    strides: tuple
    dtype: str
    # The operator may read its values; it may write them; it stays on the CPU for any device.
    read: bool = True
    written: bool = False
    host: bool = False

    @classmethod
    def allocate(cls, shape, strides, dtype, misalignment=0, **roles):
        """Poison throughout, starting `misalignment` elements after the first guard."""
        size = storage(dtype).itemsize
        spans = [max(n - 1, 0) * stride * size for n, stride in zip(shape, strides, strict=True)]
        start = GUARD_BYTES + misalignment * size
        end = start + sum(map(abs, spans)) + size
        memory = _poisoned(end + GUARD_BYTES, roles.get("written"))
        offset = start - sum(span for span in spans if span < 0)
        return cls(memory, offset, tuple(shape), tuple(strides), dtype, **roles)

    @property
    def itemsize(self):
        return storage(self.dtype).itemsize

    def stored(self, memory=None):
        """The elements as a NumPy view of its memory, or of a copy of that."""
        memory = self.memory if memory is None else memory
        strides = [stride * self.itemsize for stride in self.strides]
        return np.ndarray(self.shape, storage(self.dtype), memory, self.offset, strides)

    def values(self, memory=None):
        return decode(self.stored(memory), self.dtype)

    def __setitem__(self, index, values):
        self.stored()[index] = encode(values, self.dtype)

    def narrow(self, axis, start, length, **roles):
        """A slice that shares this tensor's memory."""
        shape = list(self.shape)
        shape[axis] = length
        offset = self.offset + start * self.strides[axis] * self.itemsize
        return replace(self, shape=tuple(shape), offset=offset, **roles)

    def __repr__(self):
        return f"<{self.dtype} {list(self.shape)} strides {list(self.strides)} at {self.offset}>"


def tensors_of(arguments):
    """The tensors by name; those of a list are `name[0]` and so on."""
    named = {}
    for name, x in arguments.items():
        named |= (
            {f"{name}[{i}]": member for i, member in enumerate(x)}
            if isinstance(x, list)
            else {name: x}
        )
    return {name: x for name, x in named.items() if isinstance(x, Tensor)}


def map_tensors(function, x):
    """A tensor, list or dict of arguments with `function(tensor)` in place of each tensor."""
    if isinstance(x, dict):
        return {name: map_tensors(function, value) for name, value in x.items()}
    if isinstance(x, list):
        return [map_tensors(function, member) for member in x]
    return function(x) if isinstance(x, Tensor) else x


def dense_strides(shape):
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def random_strides(shape, random, scrambled):
    """Rows may be padded. If `scrambled`, axes may also be permuted, sliced and reversed."""
    axes = list(reversed(range(len(shape))))
    if scrambled and random.random() < 0.5:
        random.shuffle(axes)
    strides = [0] * len(shape)
    step = 2 if scrambled and random.random() < 0.25 else 1
    for axis in axes:
        strides[axis] = -step if scrambled and random.random() < 0.2 else step
        step = step * max(shape[axis], 1) + random.choice((0, 0, 0, 1, 3, 16))
        if scrambled and shape[axis] == 1:
            strides[axis] = random.choice((strides[axis], 0, 1, 1000))
    return strides


def overlay(source, target, shift=None):
    """Moves `source`, values and all, into the memory of `target`.

    It lands `shift` elements from where it was in its own, or else exactly on `target`.
    """
    stored = source.stored()
    memory = _poisoned(max(source.memory.size, target.memory.size) + GUARD_BYTES, written=True)
    memory[: target.memory.size] = target.memory
    source.memory = target.memory = memory
    if shift is None:
        source.offset, source.strides = target.offset, target.strides
    else:
        source.offset += shift * source.itemsize
    source.stored()[...] = stored


class Argument:
    """No more than what the operators ask of a tensor."""

    def __init__(self, tensor, address, platform):
        self.shape = tensor.shape
        self.dtype = tensor.dtype
        self.device = SimpleNamespace(type=platform, index=0)
        self.data_ptr = lambda: address + tensor.offset
        self.stride = lambda: tensor.strides


class Upload:
    """A fresh copy on `device` of the memory behind one call's arguments."""

    def __init__(self, arguments, device):
        self._tensors = tensors_of(arguments)
        self._copies = {}

        def upload(tensor):
            platform = "cpu" if tensor.host else device
            if id(tensor.memory) not in self._copies:
                self._copies[id(tensor.memory)] = self._copy_of(tensor.memory, platform)
            address = self._copies[id(tensor.memory)].data_ptr()
            return Argument(tensor, address, platform)

        self.arguments = map_tensors(upload, arguments)

    def outputs(self):
        """The values of the written tensors. Fails if any other byte has changed."""
        memories = self._download()
        written = {name: tensor for name, tensor in self._tensors.items() if tensor.written}
        values = {name: x.values(memories[id(x.memory)]) for name, x in written.items()}
        for tensor in written.values():
            tensor.stored(memories[id(tensor.memory)])[...] = tensor.stored()
        self._assert_equal(memories)
        return values

    def assert_untouched(self):
        self._assert_equal(self._download())

    def _copy_of(self, memory, platform):
        return infini.rt.Tensor.from_dlpack(memory.copy()).to(platform)

    def _download(self):
        return {key: copy.to("cpu").numpy() for key, copy in self._copies.items()}

    def _assert_equal(self, memories):
        for name, tensor in self._tensors.items():
            changed = memories[id(tensor.memory)] != tensor.memory
            assert not changed.any(), f"byte {changed.argmax()} in or around {name} was written"
