"""What the conformance suite does not reach: handles, graphs, CNNL's failures, and declines."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import infini.ops
import infini.rt
import numpy as np
import pytest
from support.case import Case
from support.graphs import assert_replays, capturing
from support.plain_calls import PLAIN_CALLS, plain_call
from support.runtime_calls import Resources
from support.tensors import Upload

CAMBRICON = "cambricon"
ALLOC_FAILED, EXECUTION_FAILED, NOT_SUPPORTED = 2, 6, 7
READ_ON_THE_HOST = (
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "moe_wna16_gemm",
    "pack_weight",
    "paged_attention",
    "reshape_and_cache",
    "sample",
    "top_k_top_p_sampling_from_logits",
)

pytestmark = pytest.mark.usefixtures("standin")


def launches(standin, case, arguments):
    with standin.counting() as change:
        case.run(arguments)
    kernels = ("Copy_v2", "CastDataType", "MatMul_v2", "StrideBatchMatMul_v3")
    return {name: change[f"cnnl{name}"] for name in kernels if change[f"cnnl{name}"]}


def test_no_operator_leaks(standin):
    calls = [plain_call(operator, CAMBRICON) for operator in PLAIN_CALLS]
    for checking in (contextlib.nullcontext(), standin.no_leaks()):
        with checking:
            for case, arguments in calls:
                case.run(arguments)


@pytest.mark.parametrize(
    ("function", "code", "error"),
    [
        ("cnnlSetQueue", EXECUTION_FAILED, RuntimeError),
        ("cnnlCreateMatMulAlgo", ALLOC_FAILED, MemoryError),
        ("cnnlSetTensorDescriptorEx_v2", EXECUTION_FAILED, RuntimeError),
        ("cnnlGetMatMulAlgoHeuristic", NOT_SUPPORTED, NotImplementedError),
        ("cnnlMatMul_v2", EXECUTION_FAILED, RuntimeError),
    ],
)
def test_a_vendor_failure_is_ours_and_leaks_nothing(standin, function, code, error):
    case, arguments = plain_call("linear", CAMBRICON)
    arguments["bias"] = None
    case.run(arguments)
    with standin.no_leaks():
        with standin.failing(function, code), pytest.raises(error, match=f"{function} failed with"):
            case.run(arguments)
        case.run(arguments)


def test_threads_that_end_pass_their_handles_on(standin):
    case, arguments = plain_call("add", CAMBRICON)
    case.run(arguments)
    with standin.counting() as change:
        for _ in range(5):
            with ThreadPoolExecutor(1) as thread:
                thread.submit(case.run, arguments).result()
    assert (change["cnnlOpTensor"], change["cnnlCreate"]) == (5, 0)


def test_each_device_has_handles_of_its_own():
    """The stand-in refuses another device's."""
    for index in (0, 1, 0, 1):
        x = infini.rt.Tensor.from_dlpack(np.float32([1, 2])).to(f"{CAMBRICON}:{index}")
        infini.ops.add(x, x, x)
        assert x.to("cpu").numpy().tolist() == [2, 4]


@pytest.mark.parametrize("operator", sorted(set(PLAIN_CALLS) - set(READ_ON_THE_HOST)))
def test_a_graph_gives_the_result_of_the_call(operator):
    assert_replays(*plain_call(operator, CAMBRICON), slot=None)


@pytest.mark.parametrize("operator", READ_ON_THE_HOST)
def test_a_call_that_reads_on_the_host_is_not_captured(operator):
    upload = Upload(plain_call(operator, CAMBRICON)[1], CAMBRICON)
    with Resources() as resources:
        stream = resources.stream()
        with capturing(stream, resources), pytest.raises(NotImplementedError, match="on the host"):
            getattr(infini.ops, operator)(**upload.arguments, stream=stream)


def test_products_take_padded_and_transposed_operands_without_copies(standin):
    case = Case("linear", CAMBRICON, "bfloat16")
    x, weight = case.input((2, 3, 24)).narrow(2, 0, 8), case.input((5, 16)).narrow(1, 8, 8)
    arguments = {"input": x, "weight": weight, "bias": None, "out": case.output((2, 3, 5))}
    assert launches(standin, case, arguments) == {"MatMul_v2": 1}

    case = Case("matmul", CAMBRICON, "float32")
    keys = case.input((2, 4, 9, 8)).narrow(2, 0, 5)
    keys = replace(keys, shape=(2, 4, 8, 5), strides=(*keys.strides[:2], *keys.strides[:1:-1]))
    arguments = {"input": case.input((2, 4, 3, 8)), "other": keys, "out": case.output((2, 4, 3, 5))}
    assert launches(standin, case, arguments) == {"StrideBatchMatMul_v3": 1}


@pytest.mark.parametrize("target", ["uint16", "uint32", "uint64"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_an_integer_wraps_into_an_unsigned_type_that_cnnl_lacks(dtype, target):
    case = Case("cast", CAMBRICON, dtype, layout="any")
    case.check(
        lambda a: {"out": a.input}, input=case.input((3, 9)), out=case.output((3, 9), target)
    )


@pytest.mark.parametrize(
    ("dtype", "target"), [("float64", "float32"), ("float32", "float64"), ("uint32", "int64")]
)
def test_a_conversion_of_a_dtype_that_is_only_moved_is_declined(dtype, target):
    case = Case("copy", CAMBRICON, dtype)
    arguments = {"src": case.input((3,)), "non_blocking": False, "out": case.output((3,), target)}
    with pytest.raises(NotImplementedError, match="slot 0 has no CNNL kernel that converts"):
        case.run(arguments)
