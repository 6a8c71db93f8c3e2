"""Indices in device memory, which no check can read, never lead outside their tensor."""

import numpy as np
import pytest
from support.plain_calls import plain_call


@pytest.fixture(autouse=True)
def _only_on_a_device(device):
    if device == "cpu":
        pytest.skip("an index in a CPU tensor is checked, and refused")


@pytest.mark.parametrize(
    ("operator", "name", "table"),
    [("embedding", "input", "weight"), ("rotary_embedding", "positions", "cos_sin_cache")],
)
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_row_out_of_range_counts_as_the_nearest(device, operator, name, table, dtype):
    case, arguments = plain_call(operator, device)
    rows = arguments[table].shape[0]
    for wild in ([-1, rows, 1], [np.iinfo(dtype).max, np.iinfo(dtype).min, 2]):
        actual, expected = (
            case.run(arguments | {name: case.tensor(indices, dtype)})
            for indices in (wild, np.clip(wild, 0, rows - 1))
        )
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("operator", ["reshape_and_cache_flash", "reshape_and_cache"])
@pytest.mark.parametrize("beyond", [8, 2**32, 2**63 - 1])
def test_a_slot_past_the_cache_is_skipped_like_a_negative_one(device, operator, beyond):
    case, arguments = plain_call(operator, device)
    actual, expected = (
        case.run(arguments | {"slot_mapping": case.tensor([7, slot, 1], "int64")})
        for slot in (beyond, -1)
    )
    np.testing.assert_equal(actual, expected)
