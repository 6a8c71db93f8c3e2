"""Graphs, in which attention is planned afresh for each launch."""

import ctypes
from concurrent.futures import ThreadPoolExecutor, wait

import infini.ops
import numpy as np
import pytest
from support.case import Case
from support.dtypes import decode
from support.graphs import GLOBAL_MODE, assert_replays, capturing
from support.plain_calls import PLAIN_CALLS, plain_call
from support.runtime_calls import TO_HOST, CallError, Resources, call, result
from support.standin import NEVER_FAILED
from support.tensors import Upload

ASCEND = "ascend"
UNSUPPORTED = 207000
RELAXED_MODE = 2
READ_ON_THE_HOST = {
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "moe_wna16_gemm",
    "pack_weight",
    "paged_attention",
    "reshape_and_cache",
    "sample",
    "top_k_top_p_sampling_from_logits",
}

pytestmark = pytest.mark.usefixtures("standin")


@pytest.mark.parametrize("operator", sorted(set(PLAIN_CALLS) - READ_ON_THE_HOST))
def test_a_graph_gives_the_result_of_the_call(operator):
    assert_replays(*plain_call(operator, ASCEND), slot=None)


class Decoding:
    """Two sequences, whose key counts are in pinned memory."""

    def __init__(self, own, kind="plain", width=3):
        self.own, self.stream = own, own.stream()
        self.case = case = Case("paged_attention", ASCEND, "bfloat16")
        size = 576 if kind == "latent" else 32
        keys = case.input((6, 16, 1, size))
        values = keys.narrow(3, 0, 512) if kind == "latent" else case.input(keys.shape)
        self.arguments = {
            "q": case.input((2, 3, size)),
            "k_cache": keys,
            "v_cache": values,
            "query_bounds": case.tensor([0, 1, 2], "int32", host=True),
            "key_counts": case.tensor([1, 1], "int32", host=True),
            "block_table": case.tensor(np.tile([[4, 0, 2], [1, 5, 3]], width // 3), "int32"),
            "window": 7 if kind == "window" else None,
            "out": case.output((2, 3, values.shape[3])),
        }
        self.upload = Upload(self.arguments, ASCEND)
        self.counts = own.pinned(8).view(np.int32)
        self.counts[:] = 48
        self.upload.arguments["key_counts"] = self.counts
        self.attend()
        call("StreamSynchronize", self.stream)
        self.counts[:] = 1

    def attend(self, **changes):
        infini.ops.paged_attention(**self.upload.arguments | changes, stream=self.stream)

    def capture(self):
        with capturing(self.stream, self.own) as graphs:
            self.attend()
        runnable = result("GraphInstantiate", graphs[0])
        self.own.callback(call, "GraphExecDestroy", runnable)
        return runnable

    def launch(self, runnable, counts):
        self.counts[:] = counts
        call("GraphLaunch", runnable, self.stream)

    def expected(self, counts):
        given = self.case.tensor(counts, "int32", host=True)
        return self.case.run(self.arguments | {"key_counts": given}, 0)

    def result(self):
        call("StreamSynchronize", self.stream)
        return self.upload.outputs()


@pytest.mark.parametrize("kind", ["plain", "window", "latent"])
def test_each_launch_reads_the_key_counts_anew(standin, kind):
    with Resources() as own:
        step = Decoding(own, kind)
        runnable = step.capture()
        for counts in ([3, 17], [48, 1], [4, 40]):
            with standin.counting() as change:
                step.launch(runnable, counts)
            step.counts[:] = -1
            assert (change["synchronizes"], change["aclrtMalloc"]) == (0, 0)
            np.testing.assert_equal(step.result(), step.expected(counts))


def test_a_latent_call_with_few_keys_readies_the_capture_of_a_wide_table():
    with Resources() as own:
        step = Decoding(own, "latent", width=60)
        step.launch(step.capture(), [70, 3])
        np.testing.assert_equal(step.result(), step.expected([70, 3]))


def test_a_launch_leaves_the_one_before_it_its_own_lengths():
    with Resources() as own:
        step = Decoding(own)
        runnable, first = step.capture(), own.pinned(2 * 3 * 32 * 2)
        step.launch(runnable, [3, 17])
        out = step.upload.arguments["out"].data_ptr()
        call("MemcpyAsync", first, out, first.size, TO_HOST, step.stream)
        step.launch(runnable, [40, 2])
        np.testing.assert_equal(step.result(), step.expected([40, 2]))
        earlier = decode(first.view(np.uint16), "bfloat16").reshape(2, 3, 32)
        np.testing.assert_equal(earlier, step.expected([3, 17])["out"])


@pytest.mark.parametrize("counts", [[0, 5], [5, 49]])
def test_bad_key_counts_fail_the_launch_and_not_the_stream(counts):
    with Resources() as own:
        step = Decoding(own)
        runnable = step.capture()
        with pytest.raises(CallError, match=r"key_counts .* must be from 1 to 48, but one is"):
            step.launch(runnable, counts)
        step.launch(runnable, [9, 9])
        np.testing.assert_equal(step.result(), step.expected([9, 9]))


def test_key_counts_that_are_not_pinned_are_not_captured():
    with Resources() as own:
        step = Decoding(own)
        with capturing(step.stream, own), pytest.raises(NotImplementedError, match="in pinned"):
            step.attend(key_counts=np.int32([1, 1]), implementation_index=0)


def test_a_driver_without_updates_fails_the_capture(standin):
    with Resources() as own:
        step = Decoding(own)
        with (
            standin.no_leaks(),
            standin.failing("aclmdlRICaptureTaskUpdateBegin", UNSUPPORTED),
            pytest.raises(CallError, match="TaskUpdateBegin"),
        ):
            step.capture()


def test_a_graph_outlives_its_handles_until_its_launch_is_over(standin):
    with Resources() as own:
        step = Decoding(own)
        with standin.no_leaks():
            with Resources() as step.own:
                step.launch(step.capture(), [3, 17])
            call("StreamSynchronize", step.stream)
        np.testing.assert_equal(step.result(), step.expected([3, 17]))


def test_the_graphs_of_a_stream_share_a_workspace(standin):
    with Resources() as own:
        step = Decoding(own)
        with standin.counting() as change:
            step.capture(), step.capture()
        assert change["aclrtMalloc"] == 1


def test_each_call_of_a_capture_and_a_launch_may_fail(standin):
    def replay(failing):
        with Resources() as own:
            step = Decoding(own)
            with failing():
                step.launch(step.capture(), [3, 17])
            return step.result(), step.expected([3, 17])

    spared = f"{NEVER_FAILED} GetDevice ExchangeMode"
    np.testing.assert_equal(*standin.fail_each_new_site(replay, spared, (CallError, RuntimeError)))


def test_a_free_in_another_thread_waits_for_the_capture():
    with Resources() as own, ThreadPoolExecutor(1) as other:
        step, memory = Decoding(own), result("Malloc", 8)
        with capturing(step.stream, own):
            step.attend()
            freeing = other.submit(call, "Free", memory)
            assert not wait([freeing], 0.1).done
        freeing.result()


def test_another_thread_can_neither_end_a_capture_nor_spoil_it():
    with Resources() as own, ThreadPoolExecutor(1) as other:
        step = Decoding(own)
        with capturing(step.stream, own) as graphs:
            step.attend()
            with pytest.raises(CallError, match="only the thread that began"):
                other.submit(call, "StreamEndCapture", step.stream, np.zeros(1, np.uintp)).result()
        runnable = result("GraphInstantiate", graphs[0])
        own.callback(call, "GraphExecDestroy", runnable)
        step.launch(runnable, [3, 17])
        np.testing.assert_equal(step.result(), step.expected([3, 17]))


def test_another_thread_can_end_a_relaxed_capture():
    with Resources() as own, ThreadPoolExecutor(1) as other:
        stream, graph = own.stream(), ctypes.c_void_p()
        call("StreamBeginCapture", stream, RELAXED_MODE)
        other.submit(call, "StreamEndCapture", stream, ctypes.byref(graph)).result()
        call("GraphDestroy", graph)


def test_a_destroyed_stream_takes_its_capture_along(standin):
    with standin.no_leaks():
        stream = result("StreamCreate")
        call("StreamBeginCapture", stream, GLOBAL_MODE)
        with pytest.raises(CallError, match="being captured"):
            call("StreamDestroy", stream)
    with pytest.raises(CallError, match="must be in a capture that StreamBeginCapture began"):
        call("StreamEndCapture", stream, np.zeros(1, np.uintp))
