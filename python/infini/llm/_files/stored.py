"""Where a weight's numbers lie in a model's files. src/llm/weights/checkpoint.h has the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._specs.parts import Shape

# GGUF's formats: the weights in a block, and its bytes.
BLOCKS = {
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "mxfp4": (32, 17),
}
Indices = Sequence[int] | NDArray[np.integer]


def _listed(indices: Indices) -> NDArray[np.int32]:
    return np.ascontiguousarray(indices, np.int32)


class Axis(NamedTuple):
    """Index `i` stands for `j = order[i]`, which is `j // run * stride + j % run * step` in."""

    stride: int
    run: int = 1
    step: int = 0
    order: NDArray[np.int32] | None = None

    def picked(self, indices: Indices) -> "Axis":
        return self._replace(order=_listed(indices if self.order is None else self.order[indices]))


class StoredArray(NamedTuple):
    """An element for each weight of a matrix. Neighbours may share one."""

    path: Path
    offset: int
    # A float's, "uint8", "uint4", or "exponent" for a byte that means `2 ** (byte - 127)`.
    dtype: str
    rows: Axis
    columns: Axis
    # Added to an integer, which wraps around.
    bias: int = 0
    # If there are any, they stand for the file's bytes.
    data: bytes = b""


class LowRank(NamedTuple):
    """`scale * up @ down` is added to a matrix. The `down` of an embedding is transposed."""

    down: "StoredTensor"
    up: "StoredTensor"
    rank: int
    scale: float


class Rounding(NamedTuple):
    """Rows that `quantize` gives a format of their own. A later one takes precedence."""

    first: int
    rows: int
    format: str


@dataclass(frozen=True, eq=False)
class StoredTensor:
    shape: Shape
    # Floats, codes, or the bytes of GGUF's blocks. None for a tied head, and beside `shards`.
    values: StoredArray | None = None
    # As `pack_weight` names it, unless they are floats.
    format: str = ""
    # The same codes with a scale for each 32 columns, if there is such a format.
    fine_format: str = ""
    block_columns: int = 1
    # Only GGUF's blocks have bytes, and only the other formats these two.
    block_bytes: int = 0
    scales: StoredArray | None = None
    zero_points: StoredArray | None = None
    # For each column, where it is among the blocks.
    column_places: NDArray[np.int32] | None = None
    # The fields above, but for `shape`, describe its transpose.
    is_transposed: bool = False
    # If there are any, they hold its rows, one after the other.
    shards: tuple["StoredTensor", ...] = ()
    low_rank: LowRank | None = None
    roundings: tuple[Rounding, ...] = ()

    @property
    def has_values(self) -> bool:
        return self.values is not None or bool(self.shards)

    @property
    def rows(self) -> int:
        return self.shape[0]

    def with_rows(self, order: Indices) -> "StoredTensor":
        """Row `i` becomes what row `order[i]` was. Some may be left out."""

        def picked(array: StoredArray | None) -> StoredArray | None:
            return array and array._replace(rows=array.rows.picked(order))

        low_rank = self.low_rank and self.low_rank._replace(up=self.low_rank.up.with_rows(order))
        return replace(
            self,
            shape=(len(order), *self.shape[1:]),
            values=picked(self.values),
            scales=picked(self.scales),
            zero_points=picked(self.zero_points),
            low_rank=low_rank,
        )

    def with_columns(self, order: Indices) -> "StoredTensor":
        """The same for columns, of which none is left out."""
        low_rank = self.low_rank
        low_rank = low_rank and low_rank._replace(down=low_rank.down.with_columns(order))
        if self.format:
            places = _listed(order if self.column_places is None else self.column_places[order])
            is_plain = np.array_equal(places, np.arange(len(places)))
            return replace(self, column_places=None if is_plain else places, low_rank=low_rank)
        assert self.values is not None
        values = self.values._replace(columns=self.values.columns.picked(order))
        return replace(self, values=values, low_rank=low_rank)

    def transposed(self) -> "StoredTensor":
        """It is then held as floats."""
        low_rank = self.low_rank
        if low_rank is not None:
            low_rank = low_rank._replace(
                down=low_rank.up.transposed(), up=low_rank.down.transposed()
            )
        return replace(
            self, shape=self.shape[::-1], is_transposed=not self.is_transposed, low_rank=low_rank
        )


def of_floats(path: Path, offset: int, dtype: str, shape: Shape) -> StoredTensor:
    """They are dense. A vector has one column."""
    rows = Axis(math.prod(shape[1:]))
    return StoredTensor(shape, StoredArray(path, offset, dtype, rows, Axis(1)))


def of_blocks(path: Path, offset: int, format: str, shape: tuple[int, int]) -> StoredTensor:
    columns, size = BLOCKS[format]
    values = StoredArray(path, offset, "uint8", Axis(shape[1] // columns * size), Axis(1))
    return StoredTensor(shape, values, format, block_columns=columns, block_bytes=size)


def of_values(values: NDArray[np.floating]) -> StoredTensor:
    """For a small tensor that is computed from what a file holds."""
    rows, data = Axis(math.prod(values.shape[1:])), values.astype(np.float32).tobytes()
    return StoredTensor(values.shape, StoredArray(Path(), 0, "float32", rows, Axis(1), data=data))


def stacked(shards: Sequence[StoredTensor]) -> StoredTensor:
    shape = sum(shard.rows for shard in shards), *shards[0].shape[1:]
    return StoredTensor(shape, shards=tuple(shards))
