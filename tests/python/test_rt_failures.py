"""Each call that the runtime or a model makes of the vendor fails in turn, allocations too."""

import ctypes
import gc

import numpy as np
from infini import rt
from infini.llm import Model
from support import runtime_calls as calls
from support.device_models import save_bf16_model
from support.graphs import capturing
from support.runtime_calls import CallError, Resources, call, on_device, result
from support.standin import NEVER_FAILED

SIZE = 64
# The conformance suite fails the operators' calls. A destructor can report no failure of its wait,
# or of its change of device. A cache that cannot be zeroed tries to grow again.
SPARED_IN_A_MODEL = f"{NEVER_FAILED} aclnn aclCreate cnnl Memset Sync GetDevice SetDevice Context"


def use_the_runtime(failing):
    with on_device(0), Resources() as own:
        with on_device(1):
            remote, other_event = own.zeros(SIZE), own.event()
            call("EventRecord", other_event, None)
        pageable = np.zeros(SIZE, np.uint8)
        with failing():
            stream, start, end = own.stream(), own.event(), own.event()
            host, memory = own.pinned(SIZE), own.zeros(SIZE)
            own.callback(call, "FreeAsync", result("MallocAsync", SIZE, stream), stream)
            call("EventRecord", start, stream)
            call("MemsetAsync", memory, 1, SIZE, stream)
            call("EventRecord", end, stream)
            call("StreamWaitEvent", None, end, 0)
            call("StreamWaitEvent", stream, other_event, 0)
            for target, source, kind in [
                (host, memory, calls.TO_HOST),
                (memory, pageable, calls.TO_DEVICE),
                (remote, memory, calls.ON_DEVICE),
            ]:
                call("MemcpyAsync", target, source, SIZE, kind, stream)
                call("Memcpy", target, source, SIZE, kind)
            for name, *arguments in [
                ("EventSynchronize", end),
                ("EventQuery", end),
                ("StreamSynchronize", stream),
                ("DeviceSynchronize",),
            ]:
                call(name, *arguments)
            result("EventElapsedTime", start, end)
            result("MemGetInfo", np.zeros(1, np.uint64))


def test_in_the_runtime(standin, device):
    # Without peer access a copy goes through the host, and a scope that ends cannot report.
    spared = f"{NEVER_FAILED} EnablePeerAccess GetDevice SetDevice Context"
    standin.fail_each_new_site(use_the_runtime, spared, CallError)


def test_in_a_graph(standin, device):
    def end_any_capture(stream):
        graph = ctypes.c_void_p()
        if calls.status("StreamEndCapture", stream, ctypes.byref(graph)) == 0:
            call("GraphDestroy", graph)

    def replay(failing):
        with on_device(0), Resources() as own:
            stream, memory = own.stream(), own.zeros(SIZE)
            own.callback(end_any_capture, stream)
            with failing():
                with capturing(stream, own) as graphs:
                    call("MemsetAsync", memory, 1, SIZE, stream)
                runnable = result("GraphInstantiate", graphs[0])
                own.callback(call, "GraphExecDestroy", runnable)
                call("GraphLaunch", runnable, stream)
            call("StreamSynchronize", stream)
            return calls.download(memory, SIZE)

    spared = f"{NEVER_FAILED} GetDevice SetDevice Context"
    assert standin.fail_each_new_site(replay, spared, CallError).all()


def test_in_the_copies_of_a_tensor(standin, device):
    def copy(failing):
        with failing():
            x = rt.Tensor.from_dlpack(np.ones((4, 4), np.float32).T).to(device)
            return x.to(f"{device}:1", "float16").numpy()

    spared = f"{NEVER_FAILED} EnablePeerAccess GetDevice SetDevice Context Sync"
    assert standin.fail_each_new_site(copy, spared).all()


def test_in_a_model(standin, device, tmp_path):
    folder = save_bf16_model(tmp_path, num_hidden_layers=1)

    def generate(failing):
        with failing():
            model = Model.load(folder, device, cache_tokens=256)
            answer = model.generate("Hi", raw=True, max_new_tokens=1, seed=1)
            answer.finish()
        return answer.token_ids

    # Collecting PyTorch's objects after each failure would take most of the time.
    gc.freeze()
    try:
        assert len(standin.fail_each_new_site(generate, SPARED_IN_A_MODEL, settle=gc.collect)) == 1
    finally:
        gc.unfreeze()
