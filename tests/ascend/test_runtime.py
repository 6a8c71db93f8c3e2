"""ACL's contexts and captures. tests/sdk_backends has the rest of the runtime."""

import ctypes

import pytest
from infini import ops, rt
from support import runtime_calls as calls
from support.runtime_calls import Resources, call, on_device
from support.sdks import in_a_new_thread, ones

pytestmark = pytest.mark.usefixtures("standin")


@pytest.fixture
def acl(standin):
    return ctypes.CDLL(str(standin.folder / "libascendcl.so"))


def test_capabilities():
    capabilities = rt.capabilities("ascend")
    assert (capabilities.kv_block_size, capabilities.lengths_on_host) == (128, True)
    assert "bfloat16" in capabilities.dtypes
    assert (capabilities.graphs, capabilities.graphs_reread_lengths) == (True, True)


@pytest.mark.parametrize("index", [0, 1])
def test_a_new_thread_runs_an_operator_and_enters_only_its_device(standin, index):
    x = ones(f"ascend:{index}")
    with standin.counting() as counts:
        in_a_new_thread(lambda: ops.add(x, x, x))
    assert counts["aclrtSetDevice"] == 1
    assert (x.numpy() == 2).all()


def test_a_call_leaves_the_thread_in_a_context_that_another_library_made(acl):
    def use():
        context, after = ctypes.c_void_p(), ctypes.c_void_p()
        assert acl.aclrtCreateContext(ctypes.byref(context), 0) == 0
        assert ones("ascend:1").numpy().all()
        assert acl.aclrtGetCurrentContext(ctypes.byref(after)) == 0
        assert after.value == context.value
        with on_device(1):
            assert acl.aclrtDestroyContext(context) == 0
        assert ones("ascend:0").numpy().all()

    in_a_new_thread(use)


def test_a_device_that_another_library_sets_is_current(acl):
    def use():
        call("SetDevice", 0)
        assert acl.aclrtSetDevice(1) == 0
        return calls.current_device()

    assert in_a_new_thread(use) == 1


def test_scratch_memory_does_not_grow_while_another_library_captures(acl):
    x, out = ones("ascend"), ones("ascend")
    with Resources() as own:
        stream, graph = own.stream(), ctypes.c_void_p()
        assert acl.aclmdlRICaptureBegin(ctypes.c_void_p(stream), 0) == 0
        with pytest.raises(NotImplementedError, match="during graph capture"):
            ops.softmax(x, -1, None, out, stream=stream)
        assert acl.aclmdlRICaptureEnd(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
        assert acl.aclmdlRIDestroy(graph) == 0
        ops.softmax(x, -1, None, out, stream=stream)
    assert (out.numpy() == 1 / 64).all()
