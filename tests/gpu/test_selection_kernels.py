"""Selection at a model's sizes, and what a bad index in a device tensor does."""

import infini.ops
import numpy as np
import pytest
from ops.test_experts import check_router
from ops.test_key_groups import check_select_key_groups
from ops.test_selection import SAMPLING, argmax, distribution, sampling_call
from support.case import Case
from support.device_ranks import LIBRARIES
from support.dtypes import FLOATS
from support.graphs import capturing
from support.runtime_calls import Resources, call, result
from support.sampling import mask_of
from support.tensors import Upload

VOCABULARY = 151_936
INT32_MAX = 2**31 - 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_argmax_takes_the_first_of_equals_across_blocks(device, dtype):
    case = Case("argmax", device, dtype)
    logits = case.input((3, VOCABULARY))
    logits[0, [4095, 4096, -1]] = logits[1, -1] = 9
    logits[2, [5, 90_001, 90_002, 140_000]] = [np.inf, np.nan, np.nan, np.nan]
    case.check(argmax, input=logits, dim=1, keepdim=False, out=case.output((3,), "int64"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("k", "p"), [(1, 1.0), (6, 1.0), (50, 0.1), (0, 2e-4)])
def test_sampling_draws_exactly_the_tokens_that_the_filters_keep(device, dtype, k, p):
    case = Case(SAMPLING, device, dtype)
    # Few are kept and they are nearly level, so each is drawn; in 16 bits many tie.
    logits = case.tensor(case.rng.uniform(-2, -1, (1, 20_000)))
    filters = np.full(80, k), np.full(80, p), np.zeros(80, int)
    tokens = case.run(sampling_call(case, logits, *filters))["out"]
    kept = np.flatnonzero(distribution(logits.values()[0], k, p, "top_k_first"))
    assert set(tokens) == set(kept)


def forcing(device, tokens, vocabulary):
    """A call of `sample` whose masks, on the host, allow one token each."""
    case, rows = Case("sample", device, "float32"), len(tokens)
    mask = mask_of(np.arange(vocabulary) == np.array(tokens)[:, None])
    return case, {
        "logits": case.tensor(np.zeros((rows, vocabulary))),
        "tokens": case.output((rows,), "int32"),
        "seed": case.tensor([1], "int64", host=True),
        "mask": case.tensor(mask, "int32", host=True),
    }


def test_large_masks_are_one_copy(standin, device):
    def launches_and_copies(vocabulary):
        tokens = [vocabulary - 1, 0, 7, vocabulary // 2]
        case, arguments = forcing(device, tokens, vocabulary)
        assert case.run_strictly(arguments, 0)["tokens"].tolist() == tokens
        upload, prefix = Upload(arguments, device), LIBRARIES[device].runtime_prefix
        with standin.counting() as change:
            infini.ops.sample(**upload.arguments)
        return change[f"{prefix}LaunchKernel"], change[f"{prefix}MemcpyAsync"]

    # Three parcels' worth, and six.
    (launches, copies), more = launches_and_copies(16_000), launches_and_copies(40_000)
    assert (launches, copies) == more
    assert launches > 0
    assert copies == 1


def test_queued_calls_and_a_graph_keep_their_own_large_masks(device):
    """More calls are queued than there are blocks of pinned memory for them."""
    tokens = [[first, 15_999 - first, 7, 7] for first in range(12)]
    uploads = [Upload(forcing(device, each, 16_000)[1], device) for each in tokens]
    with Resources() as own:
        stream = own.stream()
        infini.ops.sample(**uploads[1].arguments, stream=stream)
        with capturing(stream, own) as graphs:
            infini.ops.sample(**uploads[0].arguments, stream=stream)
        runnable = result("GraphInstantiate", graphs[0])
        own.callback(call, "GraphExecDestroy", runnable)
        for upload in uploads[1:]:
            infini.ops.sample(**upload.arguments, stream=stream)
        call("GraphLaunch", runnable, stream)
        call("StreamSynchronize", stream)
    assert [upload.outputs()["tokens"].tolist() for upload in uploads] == tokens


def test_key_groups_are_scored_a_few_queries_at_a_time(standin, device):
    def launches(queries):
        with standin.counting() as change:
            check_select_key_groups(Case("select_key_groups", device, "float32"), queries, *sizes)
        return change[f"{LIBRARIES[device].runtime_prefix}LaunchKernel"]

    sizes = 2, 8, 5, 11, 6
    # The first run also repeats the call for each launch that it makes fail.
    launches(19)
    assert launches(19) > launches(1)


def test_a_router_takes_more_experts_than_fit_in_shared_memory(device):
    check_router(Case("topk_sigmoid", device, "float32"), 9, 800, 3)


@pytest.mark.parametrize(("rows", "expected"), [(3, [0, 2, 1]), (5, [0, 4, 1]), (0, [0, 0, 0])])
def test_a_bad_row_of_logits_counts_as_the_nearest(device, rows, expected):
    case = Case(SAMPLING, device, "float32")
    logits = case.tensor(np.eye(rows, 8))
    arguments = sampling_call(case, logits, [1] * 3, [1.0] * 3, [-7, INT32_MAX, 1])
    assert case.run(arguments)["out"].tolist() == expected


@pytest.mark.parametrize(
    ("expert_map", "entries", "experts"),
    [(None, [0, 7, 5, 8, 3, 8, 6, 8], [0, 1, 2, 3]), ([1, 4, -5, 0], [6, 8, 0, 7], [0, 1])],
)
def test_alignment_drops_bad_experts(device, expert_map, entries, experts):
    case = Case("moe_align_block_size", device, "int32")
    arguments = {
        "topk_ids": case.tensor([[0, 4], [INT32_MAX, 2], [-9, 1], [3, 0]]),
        "expert_map": expert_map and case.tensor(expert_map),
        "num_experts": 4,
        "block_size": 2,
        "sorted_token_ids": case.output((12,)),
        "experts_ids": case.output((6,)),
        "num_tokens_post_pad": case.output((1,)),
    }
    assert {name: x.tolist() for name, x in case.run(arguments).items()} == {
        "sorted_token_ids": entries + [8] * (12 - len(entries)),
        "experts_ids": experts + [-1] * (6 - len(experts)),
        "num_tokens_post_pad": [len(entries)],
    }


def test_moe_sum_skips_an_id_past_the_map(device):
    case = Case("moe_sum", device, "float32")
    arguments = {
        "input": case.tensor([[[1], [2], [4], [8]]]),
        "topk_ids": case.tensor([[0, 2, 2**40, 1]], "int64"),
        "expert_map": case.tensor([5, 0], "int32"),
        "output": case.output((1, 1)),
    }
    assert case.run(arguments)["output"].item() == 9
