"""Every kernel runs from a graph. A capture in global mode fails if a call allocates or waits."""

from concurrent.futures import ThreadPoolExecutor

import infini.ops
import pytest
from infini._cli.selftest_calls import PAGED_CALLS
from support.case import Case
from support.coverage import class_of
from support.graphs import assert_replays, capturing
from support.plain_calls import PLAIN_CALLS, plain_call
from support.runtime_calls import Resources
from support.tensors import Upload

SAMPLING = "top_k_top_p_sampling_from_logits"
THROUGH_THE_HOST = {"pack_weight", "moe_wna16_gemm"}


def first_slot(device, operator):
    return class_of(operator).active_implementation_indices(device)[0]


@pytest.mark.parametrize("operator", sorted(set(PLAIN_CALLS) - THROUGH_THE_HOST))
def test_a_graph_gives_the_result_of_the_call(device, operator):
    assert_replays(*plain_call(operator, device), first_slot(device, operator))


@pytest.mark.parametrize("operator", PAGED_CALLS)
def test_a_graph_gives_the_result_of_paged_attention(device, operator):
    case = Case(operator, device, "bfloat16")
    assert_replays(case, PAGED_CALLS[operator](case, 3, 32), first_slot(device, operator))


def test_one_earlier_call_is_enough_for_scratch_in_several_blocks(device):
    case = Case("linear", device, "float32")
    weight = case.input((700, 1024), "bfloat16")
    arguments = {"input": case.input((5, 1024)), "weight": weight, "out": case.output((5, 700))}
    assert_replays(case, arguments)


@pytest.mark.parametrize("operator", [SAMPLING, "sample"])
def test_sampling_without_a_seed_is_not_captured(device, operator):
    _, arguments = plain_call(operator, device)
    upload = Upload(arguments | {"seed": None}, device)
    with Resources() as resources:
        stream = resources.stream()
        with capturing(stream, resources), pytest.raises(NotImplementedError, match="fresh seed"):
            getattr(infini.ops, operator)(**upload.arguments, stream=stream)


@pytest.mark.parametrize("operator", ["causal_conv1d", "gated_delta_rule", "paged_attention"])
def test_a_call_whose_lengths_are_on_the_host_is_not_captured(device, operator):
    upload = Upload(plain_call(operator, device)[1], device)
    with Resources() as resources:
        stream = resources.stream()
        with capturing(stream, resources), pytest.raises(NotImplementedError, match="on the dev"):
            getattr(infini.ops, operator)(**upload.arguments, stream=stream, implementation_index=0)


def test_threads_that_end_pass_their_blas_handles_on(device, standin):
    case, arguments = plain_call("gemm", device)
    with standin.counting() as change:
        for _ in range(20):
            with ThreadPoolExecutor(1) as thread:
                thread.submit(case.run, arguments).result()
    calls = {name.partition("blas")[2]: count for name, count in change.items() if count}
    assert calls["GemmStridedBatchedEx"] == 20
    # `join` may return just before a thread's own objects are destroyed.
    assert calls.get("Create", 0) < 10
