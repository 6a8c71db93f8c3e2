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
            case.results(**arguments | {name: case.tensor(indices, dtype)})
            for indices in (wild, np.clip(wild, 0, rows - 1))
        )
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("beyond", [8, 2**32, 2**63 - 1])
def test_a_slot_past_a_split_cache_is_skipped_like_a_negative_one(device, beyond):
    case, arguments = plain_call("reshape_and_cache", device)
    actual, expected = (
        case.results(**arguments | {"slot_mapping": case.tensor([7, slot, 1], "int64")})
        for slot in (beyond, -1)
    )
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    "slots", [[-1], [8], [-1, -1, 99], [-1, 0, -3], [2**32, 7, 8], [7, 2**63 - 1, 0], [3]]
)
def test_a_slot_outside_the_cache_is_skipped(device, slots):
    case, arguments = plain_call("reshape_and_cache_flash", device)
    arguments["slot_mapping"] = case.tensor(slots, "int64")
    expected = {}
    for name in ("key", "value"):
        cache = arguments[f"{name}_cache"] = case.in_place((2, 4, *arguments[name].shape[1:]))
        rows = expected[f"{name}_cache"] = cache.values()
        for row, place in zip(arguments[name].values(), slots, strict=False):
            if 0 <= place < 8:
                rows[divmod(place, 4)] = row
    for actual in case.results(**arguments).values():
        np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("operator", "name", "wild", "tame"),
    [
        (
            "expert_linear",
            "expert_ids",
            [[3, 0], [2**31 - 1, -9], [1, 7]],
            [[2, 0], [2, -1], [1, 2]],
        ),
        ("rotate_and_cache", "positions", [-1, 5, 2**31 - 1], [0, 4, 4]),
        ("rotate_and_cache", "slot_mapping", [8, 3, 2**31 - 1], [-1, 3, -1]),
        ("causal_conv1d", "read_slots", [-5, 2**31 - 1], [-1, 2]),
        ("causal_conv1d", "write_slots", [3, 0, 2**31 - 1], [-1, 0, -1]),
        ("gated_delta_rule", "read_slots", [-(2**31), 3], [-1, 2]),
        ("gated_delta_rule", "write_slots", [3, 9, 3], [-1, -1, -1]),
        ("select_key_groups", "sequences", [-1, 2, 2**31 - 1], [0, 1, 1]),
        ("select_key_groups", "positions", [24, -(2**31), 2**31 - 1], [23, -1, 23]),
        ("select_key_groups", "block_table", [[-1, 5, 1], [2, 3, 99]], [[0, 4, 1], [2, 3, 4]]),
    ],
)
def test_a_wild_index_counts_as_a_tame_one(device, operator, name, wild, tame):
    case, arguments = plain_call(operator, device)
    actual, expected = (
        case.results(**arguments | {name: case.tensor(indices, "int32")})
        for indices in (wild, tame)
    )
    np.testing.assert_equal(actual, expected)
