"""The keys and the table of tensors at the start of a file. No number in them is trusted."""

import itertools
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._files.stored import BLOCKS
from .._specs.parts import Shape

MAGIC = b"GGUF"
# Gemma 4's has 16 MB, and 780,000 strings.
_LARGEST_HEADER = 1 << 27
_MOST_STRINGS = 1 << 21
_MOST_KEYS = _MOST_TENSORS = 1 << 16
_MOST_AXES = 4
_FIRST_READ = 1 << 18
_PAIRS_AT_ONCE = 1 << 14

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_LENGTH = struct.Struct("<Q")
_TYPES = {
    **{0: "float32", 1: "float16", 30: "bfloat16", 2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1"},
    **{8: "q8_0", 10: "q2_k", 11: "q3_k", 12: "q4_k", 13: "q5_k", 14: "q6_k", 20: "iq4_nl"},
    **{23: "iq4_xs", 39: "mxfp4"},
}
_OTHER_TYPES = {
    **{9: "Q8_1", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S"},
    **{21: "IQ3_S", 22: "IQ2_S", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64"},
    **{29: "IQ1_M", 31: "Q4_0_4_4", 32: "Q4_0_4_8", 33: "Q4_0_8_8", 34: "TQ1_0", 35: "TQ2_0"},
    **{40: "NVFP4", 41: "Q1_0", 42: "Q2_0", 43: "F8_E4M3"},
}
# The bytes of each.
FLOATS = {"float32": 4, "float16": 2, "bfloat16": 2}
_SUPPORTED = ", ".join(("F32", "F16", "BF16", *map(str.upper, BLOCKS)))

# Takes an offset and a count of bytes.
Read = Callable[[int, int], bytes]


class Entry(NamedTuple):
    name: str
    # The slowest axis first.
    shape: Shape
    # A dtype, or a format of blocks.
    type: str
    offset: int

    def bytes_of(self, weights: int) -> int:
        columns, size = BLOCKS.get(self.type) or (1, FLOATS[self.type])
        return weights * size // columns

    @property
    def size(self) -> int:
        return self.bytes_of(math.prod(self.shape))


class Strings:
    """An array of them, which is decoded only if it is needed."""

    def __init__(self, origin: str, data: bytes, ends: list[int]) -> None:
        self._origin, self._data, self._ends = origin, data, np.array(ends, np.int32)

    def __len__(self) -> int:
        return len(self._ends)

    def __repr__(self) -> str:
        return f"an array of {len(self)} strings"

    def lengths(self) -> NDArray[np.int32]:
        """In bytes."""
        return np.diff(self._ends, prepend=np.int32(0)) - 8

    def tolist(self) -> list[str]:
        data, edges = self._data, itertools.pairwise([0, *self._ends.tolist()])
        try:
            return [data[start + 8 : end].decode() for start, end in edges]
        except UnicodeDecodeError as error:
            raise ValueError(f"{self._origin} is not UTF-8: {error}") from None

    def pairs(self, words: list[str]) -> list[tuple[str, str]]:
        """Each is two words. They share the strings of `words`: copies take far more memory."""
        own = dict(zip(words, words, strict=True)).get
        pairs: list[tuple[str, str]] = []
        for first in range(0, len(self), _PAIRS_AT_ONCE):
            found = self._words(first, min(first + _PAIRS_AT_ONCE, len(self)))
            shared = map(own, found, found)
            pairs += zip(shared, shared, strict=True)
        return pairs

    def _words(self, first: int, end: int) -> list[str]:
        """One text of many pairs is split faster than each by itself."""
        start = self._ends[first - 1] if first else 0
        data = np.frombuffer(self._data, np.uint8)[start : self._ends[end - 1]].copy()
        starts = np.r_[0, self._ends[first : end - 1] - start]
        data[starts] = ord(" ")
        kept = np.ones(len(data), bool)
        for byte in range(1, 8):
            kept[starts + byte] = False
        words = data[kept].tobytes().decode(errors="replace").split(" ")[1:]
        if len(words) != 2 * (end - first):
            raise ValueError(f"{self._origin} must hold pairs with a space between them")
        return words


class Header(NamedTuple):
    # An array is NumPy's, or `Strings`.
    keys: dict[str, Any]
    tensors: list[Entry]


def read_header(origin: str, size: int, read: Read) -> Header:
    """Each tensor has a supported type, and bytes of its own within the file's `size`."""
    cursor = _Cursor(origin, size, read)
    if size < len(MAGIC) or cursor.take(len(MAGIC)) != MAGIC:
        raise ValueError(f"{origin} is not a GGUF file")
    if (version := cursor.number("I")) not in (2, 3):
        what = "in big-endian order" if version in (2 << 24, 3 << 24) else f"of version {version}"
        raise NotImplementedError(
            f"{origin} is a GGUF file {what}; only versions 2 and 3, little-endian, are supported"
        )
    tensor_count = cursor.count("tensors", _MOST_TENSORS)
    keys: dict[str, Any] = {}
    for _ in range(cursor.count("keys", _MOST_KEYS)):
        if (key := cursor.name()) in keys:
            raise ValueError(f"{origin} has the key {key} twice")
        keys[key] = cursor.value(key)
    entries = [cursor.entry() for _ in range(tensor_count)]

    unit = keys.get("general.alignment", 32)
    if type(unit) is not int or unit < 1 or unit & (unit - 1):
        raise ValueError(f"{origin}: general.alignment must be a power of 2, but is {unit!r:.40}")
    start = end = -(-cursor.position // unit) * unit
    entries = [entry._replace(offset=start + entry.offset) for entry in entries]
    for entry in sorted(entries, key=lambda entry: entry.offset):
        if entry.offset < end or entry.offset % unit:
            raise ValueError(
                f"{origin} is damaged: {entry.name} must start at a multiple of {unit} from byte "
                f"{end} on, but starts at {entry.offset}"
            )
        if (end := entry.offset + entry.size) > size:
            raise ValueError(
                f"{origin} is truncated or damaged: {entry.name} ends at byte {end}, but the file "
                f"has {size}"
            )
    return Header(keys, entries)


class _Cursor:
    def __init__(self, origin: str, size: int, read: Read) -> None:
        self._origin, self._size, self._read = origin, size, read
        self._data = bytearray()
        self._strings_left = _MOST_STRINGS
        self.position = 0

    def take(self, count: int) -> bytes:
        start = self.position
        self.position += count
        self._read_up_to(self.position)
        return bytes(memoryview(self._data)[start : self.position])

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0]

    def count(self, what: str, most: int, code: str = "Q") -> int:
        if (count := int(self.number(code))) > most:
            raise ValueError(
                f"{self._origin} is damaged: it may have at most {most} {what}, but claims {count}"
            )
        return count

    def name(self) -> str:
        name = self.take(self.count("bytes in a name", 0xFFFF)).decode(errors="replace")
        if not name or not name.isprintable():
            raise ValueError(f"{self._origin} is damaged: {name!r:.60} stands for a name")
        return name

    def value(self, key: str) -> Any:
        if (kind := self.number("I")) == _STRING:
            return self.take(self.number("Q")).decode(errors="replace")
        if kind != _ARRAY:
            value = self.number(code := self._code(key, kind))
            # The shortest decimal that gives this f32 is the one that the config had.
            return float(str(np.float32(value))) if code == "f" else value
        if (kind := self.number("I")) == _STRING:
            return self._strings(key)
        dtype = np.dtype(f"<{self._code(key, kind)}")
        return np.frombuffer(self.take(self.number("Q") * dtype.itemsize), dtype)

    def entry(self) -> Entry:
        name = self.name()
        axes = self.count(f"axes in {name}", _MOST_AXES, "I")
        shape = tuple(self.number("Q") for _ in range(axes))[::-1] or (1,)
        if (kind := self.number("I")) not in _TYPES:
            raise NotImplementedError(
                f"{self._origin}: {name} is stored as {_OTHER_TYPES.get(kind, f'type {kind}')}; "
                f"only {_SUPPORTED} are supported"
            )
        columns = BLOCKS.get(_TYPES[kind], (1,))[0]
        if 0 in shape or shape[-1] % columns:
            raise ValueError(
                f"{self._origin} is damaged: {name} must have rows that are a multiple of "
                f"{columns} long, but has shape {list(shape)}"
            )
        return Entry(name, shape, _TYPES[kind], self.number("Q"))

    def _code(self, key: str, kind: int) -> str:
        if kind not in _NUMBERS:
            raise ValueError(f"{self._origin} is damaged: {key} holds values of type {kind}")
        return _NUMBERS[kind]

    def _strings(self, key: str) -> Strings:
        count = self.count(f"more strings, as in {key}", self._strings_left)
        self._strings_left -= count
        start, end = self.position, 0
        ends: list[int] = []
        data, length, append = self._data, _LENGTH.unpack_from, ends.append
        while len(ends) < count:
            self._read_up_to(start + end + 8 * (count - len(ends)))
            try:
                for _ in range(count - len(ends)):
                    end += length(data, start + end)[0] + 8
                    append(end)
            except (struct.error, OverflowError):
                continue  # Past what has been read.
        return Strings(f"{self._origin}: {key}", self.take(end), ends)

    def _read_up_to(self, end: int) -> None:
        if end <= (held := len(self._data)):
            return
        if end <= min(self._size, _LARGEST_HEADER):
            ahead = min(max(end, 2 * held, _FIRST_READ), self._size, _LARGEST_HEADER)
            self._data += self._read(held, ahead - held)
        if end > len(self._data):
            limit = f"the file has {self._size}"
            if _LARGEST_HEADER < end <= self._size:
                limit = f"may have {_LARGEST_HEADER}"
            raise ValueError(
                f"{self._origin} is truncated or damaged: its header needs {end} bytes, but {limit}"
            )
