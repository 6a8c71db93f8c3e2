"""The cost of a call from Python."""

from collections.abc import Callable

import torch
from infini import ops

from .case import Case, Suite

_CALLS = 1000


def _one_element_add() -> Case:
    a, b, out = torch.ones(1), torch.ones(1), torch.empty(1)

    # Loops, so that the benchmark's own call does not count toward either.
    def ours(add: Callable[..., object] = ops.add) -> None:
        for _ in range(_CALLS):
            add(a, b, out)

    def theirs(add: Callable[..., object] = torch.add) -> None:
        for _ in range(_CALLS):
            add(a, b, out=out)

    return Case(ours, {"torch.add(out=)": theirs})


SUITE: Suite = {f"`add` of one element, {_CALLS} times": _one_element_add}
