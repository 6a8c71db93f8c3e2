"""The stand-in for libhccl refuses what HCCL forbids, or the other tests would prove little."""

import ctypes
from ctypes import byref, c_int32, c_uint64, c_void_p

import pytest
from infini import ccl, rt
from support.device_ranks import Buffer, spread

PARA, PTR, NOT_SUPPORT = 1, 2, 5
FP32, UINT8, FP64, BFP16 = 4, 7, 10, 11
SUM, PROD = 0, 1


def test_bad_calls_are_refused(standin):
    acl, hccl = (ctypes.CDLL(str(standin.folder / f"lib{x}.so")) for x in ("ascendcl", "hccl"))
    own, foreign = (Buffer([1, 2], "float64", f"ascend:{i}") for i in (0, 1))
    host = ctypes.c_double()
    comm, streams = c_void_p(), [c_void_p(), c_void_p()]
    assert hccl.HcclCommInitAll(2, (c_int32 * 2)(0, 0), (c_void_p * 2)()) == PARA
    assert hccl.HcclCommInitAll(1, byref(c_int32(0)), byref(comm)) == 0
    for device, stream in enumerate(streams):
        assert acl.aclrtSetDevice(device) == acl.aclrtCreateStream(byref(stream)) == 0

    def all_reduce(address=None, dtype=FP32, op=SUM, device=0, has_stream=True):
        buffer = c_void_p(address or own.data_ptr())
        stream = streams[device] if has_stream else None
        acl.aclrtSetDevice(device)
        return hccl.HcclAllReduce(buffer, buffer, c_uint64(1), dtype, op, comm, stream)

    assert all_reduce() == 0
    assert all_reduce(has_stream=False) == PTR
    assert all_reduce(device=1) == PARA
    for address in (ctypes.addressof(host), foreign.data_ptr(), own.data_ptr() + 1):
        assert all_reduce(address) == PARA
    for dtype, op in [(UINT8, SUM), (FP64, SUM), (BFP16, PROD)]:
        assert all_reduce(dtype=dtype, op=op) == NOT_SUPPORT

    for device, stream in enumerate(streams):
        assert acl.aclrtSetDevice(device) == acl.aclrtSynchronizeStream(stream) == 0
        assert acl.aclrtDestroyStream(stream) == 0
    assert hccl.HcclCommDestroy(comm) == 0
    acl.aclGetRecentErrMsg()


def test_ranks_that_disagree_are_a_fault(standin):
    first, second = comms = ccl.Communicator.init_all(["ascend:0", "ascend:1"])
    buffers = spread(comms, [[1], [2]])
    with first, second:
        with ccl.group():
            first.all_reduce(buffers[0], op="sum")
            second.all_reduce(buffers[1], op="max")
        with pytest.raises(RuntimeError, match="the ranks disagree"):
            rt.synchronize("ascend:0")
    assert "the ranks disagree" in standin.take_faults()[0]
