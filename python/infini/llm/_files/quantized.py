"""Where each scheme of safetensors checkpoints keeps a matrix's codes, scales and zero points."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .schemes import Scheme
from .stored import Axis, StoredArray, StoredTensor
from .tensor_files import FLOATS, Entry

# Gives the tensor whose name is the matrix's with that ending, if there is one.
Lookup = Callable[[str], Entry | None]
# Those that change no weight: scales of activations and caches, and shapes.
SPARE = r"\.(input_(scale|zero_point)|activation_scale|[kv]_scale|weight_(shape|zero_point))$"
_ALL = 1 << 40
_CODES = {4: "uint4", 8: "uint8"}
_FINE_NIBBLES = {"float16": "uint4_g32_f16", "bfloat16": "uint4_g32_bf16"}


def _ceil(count: int, unit: int) -> int:
    return -(-count // unit)


@functools.cache
def _awq_places(rows: int) -> NDArray[np.int32]:
    """From the lowest, a word's nibbles are outputs 0, 2, 4, 6, 1, 3, 5, 7."""
    outputs = np.arange(rows, dtype=np.int32)
    return outputs - outputs % 8 + outputs % 8 // 2 + outputs % 2 * 4


def _array(entry: Entry, dtype: str, rows: Axis, columns: Axis, bias: int = 0) -> StoredArray:
    return StoredArray(entry.path, entry.offset, dtype, rows, columns, bias)


def _constant(value: int) -> StoredArray:
    return StoredArray(Path(), 0, "uint8", Axis(0), Axis(0), data=bytes([value]))


class Matrix:
    def __init__(self, scheme: Scheme, lookup: Lookup, shape: tuple[int, int]) -> None:
        self._scheme, self._lookup, self._shape = scheme, lookup, shape

    def find(self) -> StoredTensor | None:
        """None unless it is stored quantised."""
        method, lookup = self._scheme.method, self._lookup
        if method == "mxfp4":
            return (blocks := lookup("blocks")) and self._mxfp4(blocks)
        if method in ("awq", "gptq"):
            return (codes := lookup("qweight")) and self._by_inputs(codes)
        if codes := lookup("weight_packed"):
            return self._by_outputs(codes)
        if (codes := lookup("weight")) is None or codes.dtype in FLOATS:
            return None
        return self._bytes(codes)

    def _beside(self, codes: Entry, *endings: str) -> Entry:
        if (entry := next(filter(None, map(self._lookup, endings)), None)) is None:
            raise ValueError(f"{codes} is quantised, but has no {' or '.join(endings)} beside it")
        return entry

    def _runs(self, scales: Entry, counts: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns that share a scale, where there are that many along each."""
        runs = []
        sizes = ({1, *self._scheme.row_runs}, self._scheme.column_runs)
        for extent, count, stated in zip(self._shape, counts, sizes, strict=False):
            runs += [run for run in (_ALL, *sorted(stated)) if _ceil(extent, run) == count][:1]
        if len(runs) != 2 or len(counts) != 2:
            raise ValueError(
                f"{scales} must have a scale for each group of a matrix {list(self._shape)} "
                f"according to config.json, but has shape {list(scales.shape)}"
            )
        return runs[0], runs[1]

    def _scales(self, entry: Entry, *, is_transposed: bool = False) -> StoredArray:
        entry.require_dtype(*FLOATS, "F8_E8M0", "U8")
        shape = {(): (1, 1), (1,): (1, 1), self._shape[:1]: (self._shape[0], 1)}.get(
            entry.shape, entry.shape
        )
        rows, columns = self._runs(entry, shape[::-1] if is_transposed else shape)
        strides = (1, shape[1]) if is_transposed else (shape[1], 1)
        dtype = FLOATS.get(entry.dtype, "exponent")
        return _array(entry, dtype, Axis(strides[0], rows), Axis(strides[1], columns))

    def _bits(self, codes: Entry, shape_for: Callable[[int], tuple[int, int]]) -> int:
        """`shape_for` takes the codes in a word."""
        codes.require_dtype("I32")
        bits = 8 if codes.shape == shape_for(4) != shape_for(8) else 4
        codes.require_shape(shape_for(32 // bits))
        return bits

    def _integers(
        self, bits: int, values: StoredArray, scales: StoredArray, zeros: StoredArray | None
    ) -> StoredTensor:
        group = next(size for size in (128, 64, 32) if scales.columns.run % size == 0)
        fine = _FINE_NIBBLES.get(scales.dtype, "uint4_g32") if bits == 4 else "uint8_g32"
        tensor = StoredTensor(
            self._shape,
            values,
            fine if group == 32 else f"uint{bits}_g{group}",
            fine,
            block_columns=group,
            scales=scales,
            zero_points=zeros or _constant(1 << (bits - 1)),
        )
        groups = self._lookup("g_idx") or self._lookup("weight_g_idx")
        return tensor if groups is None else _sorted_by_group(tensor, groups)

    def _by_inputs(self, codes: Entry) -> StoredTensor:
        """AWQ and GPTQ store the transpose."""
        (rows, columns), scheme = self._shape, self._scheme
        entry = self._beside(codes, "scales")
        scales = self._scales(entry, is_transposed=True)
        groups = _ceil(columns, scales.columns.run)
        entry.require_shape((groups, rows))
        if scheme.method == "awq":
            bits, width = self._bits(codes, lambda _: (columns, _ceil(rows, 8))), _ceil(rows, 8) * 8
            outputs = Axis(1, order=_awq_places(rows))
            values = _array(codes, "uint4", outputs, Axis(width))
        else:
            bits = self._bits(codes, lambda word: (_ceil(columns, word), rows))
            word, outputs = 32 // bits, Axis(1)
            width = _ceil(rows, word) * word
            values = _array(codes, _CODES[bits], Axis(word), Axis(word * rows, word, 1))
            self._lookup("bias")  # Early quantisers give every matrix one, of zeros.
        points = self._beside(codes, "qzeros")
        points.require_dtype("I32")
        points.require_shape((groups, width * bits // 32))
        if scheme.is_symmetric and bits == 4:
            return self._integers(bits, values, scales, None)
        zeros = _array(points, _CODES[bits], outputs, Axis(width, scales.columns.run))
        if scheme.lowers_zeros:
            zeros = _raised(zeros, points, bits)
        return self._integers(bits, values, scales, zeros)

    def _by_outputs(self, codes: Entry) -> StoredTensor:
        """The words of compressed-tensors."""
        rows, columns = self._shape
        bits = self._bits(codes, lambda word: (rows, _ceil(columns, word)))
        word, entry = 32 // bits, self._beside(codes, "weight_scale")
        values = _array(codes, _CODES[bits], Axis(codes.shape[1] * word), Axis(1))
        scales, points = self._scales(entry), self._lookup("weight_zero_point")
        if points is None or points.dtype != "I32":
            return self._integers(bits, values, scales, self._signed_zeros(entry, scales, bits))
        groups = scales.rows.stride
        points.require_shape((_ceil(rows, word), groups))
        axes = Axis(groups * word, word, 1), Axis(word, scales.columns.run)
        return self._integers(bits, values, scales, _array(points, _CODES[bits], *axes))

    def _signed_zeros(self, entry: Entry, scales: StoredArray, bits: int) -> StoredArray | None:
        if (points := self._lookup("weight_zero_point")) is None:
            return None
        points.require_dtype("I8")
        points.require_shape(entry.shape)
        return _array(points, "uint8", scales.rows, scales.columns, 1 << (bits - 1))

    def _bytes(self, codes: Entry) -> StoredTensor:
        codes.require_dtype(*FLOATS, "F8_E4M3", "I8")
        codes.require_shape(self._shape)
        entry = self._beside(codes, "weight_scale", "weight_scale_inv")
        scales = self._scales(entry)
        values = _array(codes, "uint8", Axis(self._shape[1]), Axis(1))
        if codes.dtype == "I8":
            zeros = self._signed_zeros(entry, scales, 8)
            return self._integers(8, values._replace(bias=128), scales, zeros)
        if scales.columns.run % 128:
            raise NotImplementedError(
                f"{entry}: FP8 in groups of {scales.columns.run} is not supported"
            )
        return StoredTensor(self._shape, values, "fp8_g128", block_columns=128, scales=scales)

    def _mxfp4(self, blocks: Entry) -> StoredTensor:
        (rows, columns), entry = self._shape, self._beside(blocks, "scales")
        groups = _ceil(columns, 32)
        for each, shape in ((blocks, (rows, groups, 16)), (entry, (rows, groups))):
            each.require_dtype("U8")
            each.require_shape(shape)
        values = _array(blocks, "uint4", Axis(32 * groups), Axis(1))
        scales = _array(entry, "exponent", Axis(groups), Axis(1, 32))
        return StoredTensor(self._shape, values, "mxfp4", block_columns=32, scales=scales)


def _raised(zeros: StoredArray, entry: Entry, bits: int) -> StoredArray:
    """GPTQModel lowers them a word at a time, so a zero point of 0 borrows from the next."""
    words = np.fromfile(entry.path, "<u4", entry.size // 4, offset=entry.offset)
    ones = np.uint32(0xFFFFFFFF // (2**bits - 1))
    raised = words + ones
    carries = (raised ^ words ^ ones) & ones
    return zeros._replace(data=raised.tobytes()) if carries.any() else zeros._replace(bias=1)


def _sorted_by_group(tensor: StoredTensor, entry: Entry) -> StoredTensor:
    """`entry` has each column's group."""
    assert tensor.values is not None
    assert tensor.scales is not None
    columns, size = tensor.shape[1], tensor.scales.columns.run
    entry.require_dtype("I32")
    entry.require_shape((columns,))
    groups = np.fromfile(entry.path, "<i4", columns, offset=entry.offset)
    in_order = np.arange(columns) // size
    # compressed-tensors leaves -1 where it has reordered nothing.
    if np.array_equal(groups, in_order) or (groups == -1).all():
        return tensor
    order = np.argsort(groups, kind="stable")
    if not np.array_equal(groups[order], in_order):
        raise ValueError(f"{entry} must give each group {min(size, columns)} columns, but does not")
    values = tensor.values._replace(columns=tensor.values.columns.picked(order))
    return replace(tensor, values=values, column_places=np.argsort(order).astype(np.int32))
