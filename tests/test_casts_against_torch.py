"""Casts round as PyTorch's do, bit for bit. Apart from tests/ops, which never imports torch."""

import infini.ops
import numpy as np
import pytest
import torch
from support.dtypes import ALL, INTEGERS, is_float


def awkward_values(dtype):
    """Random bits, and values on and beside the ties of the narrower types."""
    dtype_object = getattr(torch, dtype)
    bits = np.random.default_rng(0).integers(256, size=2**15, dtype=np.uint8)
    if dtype == "bool":
        return torch.from_numpy(bits > 127)
    if is_float(dtype):
        ties = [1 + odd * 2.0**-digits for digits in (8, 11, 24) for odd in (1, 3)]
        near = [tie + step for tie in ties for step in (0, 2.0**-40, -(2.0**-40), 2.0**-23)]
        edges = [0, 2.0**-25, 2.0**-134, 65519.99, 65520, 3.4e38, 127.9, 255.9, np.inf, np.nan]
        chosen = torch.tensor([*near, *edges], dtype=torch.float64)
    else:
        ties = [2**top + 2 ** (top - digits) for top in (12, 30, 62) for digits in (8, 11, 12)]
        ties += [2**62 + 2**38, 2**62 + 2**9]
        chosen = torch.tensor([0, *(tie + step for tie in ties for step in (-1, 0, 1))])
    chosen = torch.cat([chosen, -chosen]).to(dtype_object)
    return torch.cat([torch.from_numpy(bits).view(dtype_object), chosen])


@pytest.mark.parametrize("source", ALL)
def test_cast_equals_tensor_to(source):
    for target in ALL:
        values = awkward_values(source)
        if is_float(source) and target in INTEGERS:
            # C++ leaves the rest undefined, and so does PyTorch.
            whole, limits = values.double().trunc(), np.iinfo(target)
            values = values[(whole >= float(limits.min)) & (whole < float(limits.max + 1))]
        expected = values.to(getattr(torch, target))
        actual = torch.empty_like(expected)
        infini.ops.cast(values, actual)
        same_bits = (actual.view(torch.uint8) == expected.view(torch.uint8)).view(len(values), -1)
        same = same_bits.all(dim=1) | actual.isnan() & expected.isnan()
        assert same.all(), f"{values[int(same.byte().argmin())].item()!r} to {target}"
