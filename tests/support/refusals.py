"""Expecting a call to be refused."""

import numpy as np
import pytest


def refusal(operator, error, *names):
    """Expects `error`, with a message that has one of `names`."""
    return pytest.raises(error, match=rf"(?s)^{operator}: .*\b({'|'.join(names)})\b")


def assert_refused(case, arguments, error, *names):
    with refusal(case.operator, error, *names):
        case.run(arguments)


def like(case, tensor, shape=None, dtype=None):
    """Ones, or the values of `tensor` repeated, in another shape or dtype."""
    values = tensor.values() if tensor.read else 1
    values = np.resize(values, tensor.shape if shape is None else shape)
    return case.tensor(values, dtype or tensor.dtype, written=tensor.written, host=tensor.host)
