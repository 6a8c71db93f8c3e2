"""Operator calls captured in a graph."""

import contextlib
import ctypes
from dataclasses import replace

import infini.ops
import numpy as np

from support.runtime_calls import Resources, call, result
from support.tensors import Upload, map_tensors

GLOBAL_MODE = 0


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


def assert_replays(case, arguments, slot=0):
    function = getattr(infini.ops, case.operator)
    # Attention wants its lengths on the device, where a later launch can find new ones.
    arguments = map_tensors(lambda tensor: replace(tensor, host=False), arguments)
    eager, captured = Upload(arguments, case.device), Upload(arguments, case.device)
    with Resources() as resources:
        stream = resources.stream()
        function(**eager.arguments, stream=stream, implementation_index=slot)
        call("StreamSynchronize", stream)
        with capturing(stream, resources) as graphs:
            function(**captured.arguments, stream=stream, implementation_index=slot)
        call("StreamSynchronize", stream)
        captured.assert_untouched()
        runnable = result("GraphInstantiate", graphs[0])
        resources.callback(call, "GraphExecDestroy", runnable)
        call("GraphLaunch", runnable, stream)
        call("StreamSynchronize", stream)
    np.testing.assert_equal(captured.outputs(), eager.outputs())
