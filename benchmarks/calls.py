"""The cost of a call from Python."""

import torch
from infini import ops

from .case import Case, Suite


def _one_element_add() -> Case:
    a, b, out = torch.ones(1), torch.ones(1), torch.empty(1)
    ours, theirs = ops.add, torch.add
    return Case(lambda: ours(a, b, out), {"torch.add(out=)": lambda: theirs(a, b, out=out)})


SUITE: Suite = {"`add` of one element": _one_element_add}
