"""The reference rotation, for `rotary_embedding` and for attention."""

import numpy as np

from support.expectations import EPSILON, Near


def rotate(heads, cos, sin, interleaved, offset=0):
    """Rotates `heads [..., H, Dh]` by `cos` and `sin`, `[..., R/2]`."""
    cos, sin = cos[..., None, :], sin[..., None, :]
    pairs = np.arange(cos.shape[-1])
    first = offset + (2 * pairs if interleaved else pairs)
    second = first + (1 if interleaved else len(pairs))
    x, y = heads[..., first], heads[..., second]
    value, error = heads.copy(), np.zeros_like(heads)
    value[..., first] = x * cos - y * sin
    value[..., second] = y * cos + x * sin
    error[..., first] = EPSILON * (abs(x * cos) + abs(y * sin))
    error[..., second] = EPSILON * (abs(y * cos) + abs(x * sin))
    return Near(value, error)
