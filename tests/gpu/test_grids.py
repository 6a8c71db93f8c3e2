"""No kernel spends a grid's y or z on rows: with 65,535 at most, those would soon run out."""

import ctypes

import numpy as np
import pytest
from support.plain_calls import PLAIN_CALLS, plain_call


@pytest.fixture
def limit_grids(standin):
    limit = ctypes.CDLL(str(standin.folder / "libstandin_gpu.so")).standin_limit_grid_height
    usual = limit(65535)
    yield limit
    limit(usual)


@pytest.mark.parametrize("operator", PLAIN_CALLS)
def test_more_rows_than_a_grid_is_high(device, limit_grids, operator):
    case, arguments = plain_call(operator, device, size=(41, 8))
    expected = case.run(arguments)
    limit_grids(2)
    np.testing.assert_equal(case.run(arguments), expected)


def test_the_limit_holds(device, limit_grids):
    case, arguments = plain_call("reshape_and_cache_flash", device)
    limit_grids(1)
    with pytest.raises(RuntimeError, match="the grid is empty or too large"):
        case.run(arguments)
