"""Spares an MLP the reordering of inputs that its last matrix would need."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._specs.layers import Experts, Layer, Mlp, Sum
from .._specs.parts import weights_in
from .._specs.stack import Stack
from .stored import StoredTensor


def order_channels(stack: Stack, tensors: dict[str, StoredTensor]) -> None:
    """Its channels take the order of that matrix's groups, so ranks also get whole groups."""
    for mlp in (each for branch in stack.branches for each in _mlps_in(branch.layer)):
        down = tensors[mlp.down.weight.name]
        if down.column_places is None:
            continue
        order = np.argsort(down.column_places)
        tensors[mlp.down.weight.name] = down.with_columns(order)
        rows: dict[str, NDArray[np.intp]] = {}
        for weight in weights_in((mlp.gate, mlp.up)):
            own = rows.setdefault(weight.name, np.arange(tensors[weight.name].rows))
            own[weight.first_row : weight.first_row + weight.rows] = weight.first_row + order
        tensors |= {name: tensors[name].with_rows(own) for name, own in rows.items()}


def _mlps_in(layer: Layer | None) -> Iterator[Mlp]:
    if isinstance(layer, Mlp):
        yield layer
    elif isinstance(layer, Experts):
        yield from (*layer.experts, *_mlps_in(layer.shared))
    elif isinstance(layer, Sum):
        yield from (each for term in layer.terms for each in _mlps_in(term.layer))
