"""The tensors of a safetensors file, as it describes them."""

import json
import math
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from .._specs.parts import Shape
from . import stored

FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


class Entry(NamedTuple):
    name: str
    path: Path
    offset: int
    size: int
    # As the file spells it.
    dtype: str
    shape: Shape

    def __str__(self) -> str:
        return f"{self.path}: {self.name}"

    def member(self, index: int, count: int) -> "Entry":
        """One of the `count` along its first axis."""
        self.require_shape((count, *self.shape[1:]))
        size = self.size // count
        return self._replace(offset=self.offset + index * size, size=size, shape=self.shape[1:])

    def require_dtype(self, *supported: str) -> None:
        if self.dtype not in supported:
            raise NotImplementedError(
                f"{self} is stored as {self.dtype}; only {', '.join(supported)} "
                f"{'is' if len(supported) == 1 else 'are'} supported"
            )

    def require_shape(self, shape: Shape, source: str = "config.json") -> None:
        if self.shape != shape:
            raise ValueError(
                f"{self} must have shape {list(shape)} according to {source}, "
                f"but has {list(self.shape)}"
            )

    def floats(self, shape: Shape, source: str = "config.json") -> stored.StoredTensor:
        self.require_dtype(*FLOATS)
        # A convolution's has an axis of one in the middle.
        if self.shape[1:-1] != (1,) or self.shape[::2] != shape:
            self.require_shape(shape, source)
        return stored.of_floats(self.path, self.offset, FLOATS[self.dtype], shape)

    def element_offset(self, index: int) -> int:
        return self.offset + index * (self.size // math.prod(self.shape))


def entries_of(path: Path) -> dict[str, Entry]:
    # The library checks the header against the file, but does not give out the offsets.
    try:
        with safe_open(path, framework="numpy") as checked:
            names = checked.keys()
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file: {error}") from error
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    entries = {}
    for name in names:
        (first, end), dtype, shape = (
            header[name][key] for key in ("data_offsets", "dtype", "shape")
        )
        entries[name] = Entry(name, path, start + first, end - first, dtype, tuple(shape))
    return entries
