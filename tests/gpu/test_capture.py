"""Every operator runs from a graph. A capture in global mode fails if a call allocates or waits."""

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import infini.ops
import numpy as np
import pytest
from infini._cli.selftest_calls import PAGED_CALLS
from support.case import Case
from support.plain_calls import PLAIN_CALLS, plain_call
from support.runtime_calls import Resources, call, result
from support.tensors import Upload, map_tensors

GLOBAL_MODE = 0
SAMPLING = "top_k_top_p_sampling_from_logits"


@contextlib.contextmanager
def capturing(stream, resources):
    """Yields a list that, after the block, holds the graph."""
    graphs = []
    call("StreamBeginCapture", stream, GLOBAL_MODE)
    try:
        yield graphs
    finally:
        graph = ctypes.c_void_p()
        call("StreamEndCapture", stream, ctypes.byref(graph))
        graphs.append(graph.value)
        resources.callback(call, "GraphDestroy", graphs[0])


def assert_replays(case, arguments):
    function = getattr(infini.ops, case.operator)
    # Attention wants its lengths on the device, where a later launch can find new ones.
    arguments = map_tensors(lambda tensor: replace(tensor, host=False), arguments)
    eager, captured = Upload(arguments, case.device), Upload(arguments, case.device)
    with Resources() as resources:
        stream = resources.stream()
        function(**eager.arguments, stream=stream, implementation_index=0)
        call("StreamSynchronize", stream)
        with capturing(stream, resources) as graphs:
            function(**captured.arguments, stream=stream, implementation_index=0)
        call("StreamSynchronize", stream)
        captured.assert_untouched()
        runnable = result("GraphInstantiate", graphs[0])
        resources.callback(call, "GraphExecDestroy", runnable)
        call("GraphLaunch", runnable, stream)
        call("StreamSynchronize", stream)
    np.testing.assert_equal(captured.outputs(), eager.outputs())


@pytest.mark.parametrize("operator", PLAIN_CALLS)
def test_a_graph_gives_the_result_of_the_call(device, operator):
    assert_replays(*plain_call(operator, device))


@pytest.mark.parametrize("operator", PAGED_CALLS)
def test_a_graph_gives_the_result_of_paged_attention(device, operator):
    case = Case(operator, device, "bfloat16")
    assert_replays(case, PAGED_CALLS[operator](case, 3, 32))


def test_one_earlier_call_is_enough_for_scratch_in_several_blocks(device):
    case = Case("linear", device, "float32")
    weight = case.input((700, 1024), "bfloat16")
    arguments = {"input": case.input((5, 1024)), "weight": weight, "out": case.output((5, 700))}
    assert_replays(case, arguments)


def test_sampling_without_a_seed_is_not_captured(device):
    _, arguments = plain_call(SAMPLING, device)
    upload = Upload(arguments | {"seed": None}, device)
    with Resources() as resources:
        stream = resources.stream()
        with capturing(stream, resources), pytest.raises(NotImplementedError, match="fresh seed"):
            getattr(infini.ops, SAMPLING)(**upload.arguments, stream=stream)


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
