"""Our tensors, from their pieces in the files. Only vectors that need arithmetic are read here."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from .._files import stored
from .._files.stored import StoredTensor
from .._specs.stack import Stack
from .container import Container
from .header import FLOATS
from .pieces import Piece


def assemble(
    file: Container, stack: Stack, pieces: dict[str, list[Piece]]
) -> dict[str, StoredTensor]:
    path_of = cache(file.path)
    tensors = {}
    for name, own in pieces.items():
        shards = [_tensor(file, path_of(piece.entry), piece) for piece in _joined(own)]
        if not shards:
            shards = [stored.of_values(np.zeros(stack.tensors[name].shape))]
        tensors[name] = shards[0] if len(shards) == 1 else stored.stacked(shards)
    return tensors


def _joined(pieces: list[Piece]) -> Iterator[Piece]:
    """A tensor that the file and the family both fuse stays whole."""
    if len(pieces) > 1 and all(p.entry is pieces[0].entry and p.rows is None for p in pieces):
        rows = sum(piece.shape[0] for piece in pieces)
        yield pieces[0]._replace(shape=(rows, *pieces[0].shape[1:]))
    else:
        yield from pieces


def _tensor(file: Container, path: Path, piece: Piece) -> StoredTensor:
    entry, shape = piece.entry, piece.shape
    offset = entry.offset + entry.bytes_of(piece.start)
    if piece.added or piece.is_decay:
        values = file.floats(entry)
        if piece.is_decay and not (values <= 0).all():
            raise ValueError(f"{file.origin}: {entry.name} must not be positive or NaN, but is")
        with np.errstate(divide="ignore", invalid="ignore"):
            tensor = stored.of_values(np.log(-values) if piece.is_decay else values - piece.added)
    elif entry.type in FLOATS:
        tensor = stored.of_floats(path, offset, entry.type, shape)
    else:
        tensor = stored.of_blocks(path, offset, entry.type, (shape[0], shape[1]))
    if piece.rows is not None:
        tensor = tensor.with_rows(piece.rows)
    if piece.columns is not None:
        tensor = tensor.with_columns(piece.columns)
    return tensor.transposed() if piece.is_transposed else tensor
