"""What a reference says of an output: an array for an exact result, `Near`, or `Satisfies`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support.dtypes import is_float, rounded

EPSILON = 2.0**-23
# Half a unit in the last place: as a share of a normal number, and that of a subnormal one.
ROUNDINGS = {"float16": (2.0**-11, 2.0**-25), "bfloat16": (2.0**-8, 0)}


def epsilon_of(dtype):
    """That of the arithmetic which yields `dtype`."""
    return 2.0**-52 if dtype == "float64" else EPSILON


def sum_error(terms, magnitude):
    """Bounds the error of an f32 sum of `terms` values whose absolute values total `magnitude`.

    Roundings add up like a random walk, in whatever order the sum is taken.
    """
    return EPSILON * (2 + terms**0.5) * magnitude


@dataclass
class Near:
    """Something within `error` of `value`, rounded once to the output's dtype."""

    value: np.ndarray
    error: np.ndarray


@dataclass
class Satisfies:
    """Any result for which `holds` is true at every element."""

    holds: Callable


def _agreement(actual, expected, dtype):
    if isinstance(expected, Satisfies):
        return expected.holds(actual), lambda _: "something else"
    is_near = isinstance(expected, Near)
    value = np.asarray(expected.value) if is_near else rounded(expected, dtype)
    assert value.shape == actual.shape, "the reference has the wrong shape"
    if is_near:
        error = np.where(np.isfinite(value) & np.isfinite(expected.error), expected.error, 0)
        low, high = rounded(value - error, dtype), rounded(value + error, dtype)
        agrees = (low <= actual) & (actual <= high) | np.isnan(value) & np.isnan(actual)
        return agrees, lambda index: f"{value[index]} ± {error[index]:.2g}"
    agrees = actual == value
    if is_float(dtype):
        agrees &= np.signbit(actual) == np.signbit(value)
        agrees |= np.isnan(value) & np.isnan(actual)
    return agrees, value.__getitem__


def assert_meets(name, actual, expected, dtype):
    agrees, wanted = _agreement(actual, expected, dtype)
    if not np.all(agrees):
        wrong = np.argwhere(~agrees)
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{len(wrong)} of {actual.size} elements are wrong: {name}{list(first)} is "
            f"{actual[first]}, but should be {wanted(first)}"
        )
