"""A bad call raises the right exception, names the operator and the argument, and writes nothing.

`Case.run` checks the last of these.
"""

import itertools
import re
from dataclasses import replace

import infini.ops
import numpy as np
import pytest
from support.plain_calls import PLAIN_CALLS, plain_call
from support.tensors import Tensor, Upload, overlay

VARLEN = "flash_attn_varlen_func"
KVCACHE = "flash_attn_with_kvcache"
SAMPLING = "top_k_top_p_sampling_from_logits"
CACHE_WRITE = "reshape_and_cache_flash"
ANY_DTYPE = {
    ("cast", "input"),
    ("cast", "out"),
    ("copy", "src"),
    ("copy", "out"),
    ("argmax", "input"),
}

every_operator = pytest.mark.parametrize("operator", PLAIN_CALLS)


def tensors_of(arguments):
    return {name: x for name, x in arguments.items() if isinstance(x, Tensor)}


def outputs_of(arguments):
    return {name: x for name, x in tensors_of(arguments).items() if x.written and all(x.shape)}


def refusal(operator, error, *names):
    """Expects `error`, with a message that has one of `names`."""
    return pytest.raises(error, match=rf"(?s)^{operator}: .*\b({'|'.join(names)})\b")


def assert_refused(case, arguments, error, *names):
    with refusal(case.operator, error, *names):
        case.run(arguments)


def like(case, tensor, shape=None, dtype=None):
    """Ones, or the values of `tensor` repeated, in another shape or dtype."""
    values = tensor.values() if tensor.read else 1
    values = np.resize(values, tensor.shape if shape is None else shape)
    return case.tensor(values, dtype or tensor.dtype, written=tensor.written, host=tensor.host)


@every_operator
def test_wrong_dtype(device, operator):
    case, arguments = plain_call(operator, device)
    for name, tensor in tensors_of(arguments).items():
        if (operator, name) not in ANY_DTYPE:
            wrong = arguments | {name: like(case, tensor, dtype="int16")}
            assert_refused(case, wrong, TypeError, name)


@every_operator
def test_wrong_rank_or_length(device, operator):
    """The message may blame either side of a mismatch, but always shows what it got."""
    case, arguments = plain_call(operator, device)
    tensors = tensors_of(arguments)
    for name, tensor in tensors.items():
        shapes = [(2, 3, 2, *tensor.shape[:-1], 7), (*tensor.shape[:-1], 37)]
        if (operator, name) in {("argmax", "input"), (SAMPLING, "logits")}:
            shapes.pop()
        if name == "out" and operator in ("add", "copy"):
            shapes[0] = (8,)
        for shape in shapes:
            wrong = arguments | {name: like(case, tensor, shape)}
            with refusal(operator, ValueError, *tensors) as raised:
                case.run(wrong)
            assert re.search(r"\d", str(raised.value))


@every_operator
def test_a_tensor_that_is_none_or_no_tensor(device, operator):
    case, arguments = plain_call(operator, device)
    names = list(tensors_of(arguments))
    assert_refused(case, arguments | {names[0]: None}, TypeError, names[0])
    for name in names:
        assert_refused(case, arguments | {name: "text"}, (TypeError, AttributeError), name)


@every_operator
def test_an_attribute_of_the_wrong_type(device, operator):
    case, arguments = plain_call(operator, device)
    for name in arguments.keys() - tensors_of(arguments).keys():
        wrong = 1 if isinstance(arguments[name], str) else "text"
        assert_refused(case, arguments | {name: wrong}, TypeError, name)


@every_operator
@pytest.mark.parametrize("slot", [31, 32, -1])
def test_wrong_slot(device, operator, slot):
    case, arguments = plain_call(operator, device)
    with refusal(operator, ValueError, "implementation_index"):
        case.run(arguments, slot)


@every_operator
def test_a_tensor_on_another_device(device, operator):
    _, arguments = plain_call(operator, device)
    for name in list(tensors_of(arguments))[1:]:
        upload = Upload(arguments, device)
        upload.arguments[name].device.type = "ascend" if device == "cambricon" else "cambricon"
        with refusal(operator, ValueError, name):
            getattr(infini.ops, operator)(**upload.arguments)
        upload.assert_untouched()


@every_operator
def test_a_read_only_output(operator):
    _, arguments = plain_call(operator, "cpu")
    for name in outputs_of(arguments):
        arrays = {key: tensor.stored().copy() for key, tensor in tensors_of(arguments).items()}
        arrays[name].flags.writeable = False
        with refusal(operator, ValueError, name):
            getattr(infini.ops, operator)(**arguments | arrays)
        for key, array in arrays.items():
            assert array.tobytes() == arguments[key].stored().tobytes()


@every_operator
def test_an_output_that_overlaps_itself(device, operator):
    case, arguments = plain_call(operator, device)
    for name, tensor in outputs_of(arguments).items():
        repeated = (0, *tensor.strides[1:])
        sliding = (tensor.strides[0] - 1, *tensor.strides[1:])
        for strides in (repeated, sliding):
            wrong = arguments | {name: replace(tensor, strides=strides)}
            assert_refused(case, wrong, ValueError, name)


@every_operator
def test_outputs_that_overlap_each_other(device, operator):
    names = outputs_of(plain_call(operator, device)[1])
    for (first, second), shift in itertools.product(itertools.combinations(names, 2), (0, 3)):
        case, arguments = plain_call(operator, device)
        overlay(arguments[first], arguments[second], shift)
        assert_refused(case, arguments, ValueError, f"{first} and {second}")


def ints(*values):
    """Replaces the values of an index tensor."""
    return lambda case, old: case.tensor(values, old.dtype if old else "int32", host=True)


def shaped(*shape):
    return lambda case, old: like(case, old, shape)


def typed(dtype):
    return lambda case, old: like(case, old, dtype=dtype)


def paged_kvcache(*table):

    return {"block_table": ints(*table), "cache_batch_idx": None, "cache_leftpad": None}


def paged_varlen(*table):
    return {"block_table": ints(*table), "k": shaped(3, 2, 2, 16), "v": shaped(3, 2, 2, 16)}


# Each holds changes to the plain call. The message must name one of the changed arguments.
BAD_VALUES = [
    ("add", {"other": shaped(2, 8)}),
    ("add", {"out": shaped(1, 8)}),
    ("cast", {"out": shaped(8, 3)}),
    ("embedding", {"padding_idx": 5}),
    ("embedding", {"padding_idx": -6}),
    ("embedding", {"max_norm": -1.0}),
    ("embedding", {"max_norm": np.nan}),
    ("embedding", {"norm_type": np.nan, "max_norm": 1.0}),
    ("gemm", {"b": shaped(2, 7, 4)}),
    ("gemm", {"b": shaped(3, 8, 4)}),
    ("gemm", {"a": shaped(8)}),
    ("gemm", {"c": shaped(2, 4)}),
    ("gemm", {"y": shaped(3, 4)}),
    ("linear", {"input": shaped()}),
    ("linear", {"out": shaped(2, 4)}),
    ("rms_norm", {"eps": -1.0}),
    ("rms_norm", {"eps": np.nan}),
    ("rms_norm", {"input": shaped(), "out": shaped()}),
    ("fused_add_rms_norm", {"epsilon": -1.0}),
    ("silu_and_mul", {"input": shaped(3, 17)}),
    ("silu_and_mul", {"input": shaped(), "out": shaped()}),
    ("rotary_embedding", {"head_size": 0}),
    ("rotary_embedding", {"head_size": -16}),
    ("rotary_embedding", {"head_size": 32}),
    ("rotary_embedding", {"rope_dim_offset": 1}),
    ("rotary_embedding", {"rope_dim_offset": -1}),
    ("rotary_embedding", {"rope_dim_offset": 2**63 - 1}),
    ("rotary_embedding", {"cos_sin_cache": shaped(5, 7)}),
    ("rotary_embedding", {"cos_sin_cache": shaped(5, 18)}),
    ("rotary_embedding", {"key": shaped(3, 3, 16)}),
    ("rotary_embedding", {"key": shaped(2, 2, 16)}),
    (CACHE_WRITE, {"kv_cache_dtype": "int4"}),
    (CACHE_WRITE, {"slot_mapping": shaped(4)}),
    (CACHE_WRITE, {"value_cache": shaped(1, 4, 2, 16)}),
    (VARLEN, {"k": shaped(5, 3, 16), "v": shaped(5, 3, 16)}),
    (VARLEN, {"k": shaped(5, 0, 16), "v": shaped(5, 0, 16)}),
    (VARLEN, {"cu_seqlens_q": shaped(0), "cu_seqlens_k": shaped(0)}),
    (VARLEN, {"alibi_slopes": shaped(3, 4)}),
    (VARLEN, {"max_seqlen_q": -1}),
    (VARLEN, {"dropout_p": -0.1}),
    (VARLEN, {"dropout_p": 1.0}),
    (VARLEN, {"softmax_scale": np.nan}),
    (VARLEN, {"softcap": np.nan}),
    (VARLEN, {"window_size": (1,)}),
    (VARLEN, {"window_size": (-2, 0)}),
    (VARLEN, {"return_attn_probs": False}),
    (VARLEN, {"softmax_lse": None}),
    (VARLEN, paged_varlen([0, 1])),
    (KVCACHE, {"v": None}),
    (KVCACHE, {"rotary_sin": None}),
    (KVCACHE, {"k": None, "v": None}),
    (KVCACHE, {"rotary_cos": shaped(5, 9), "rotary_sin": shaped(5, 9)}),
    (KVCACHE, {"cache_seqlens": -1}),
    (KVCACHE, {"cache_seqlens": 4}),
    (KVCACHE, {"cache_seqlens": 2**63 - 1}),
    (KVCACHE, {"cache_seqlens": None}),
    (
        KVCACHE,
        {"cache_batch_idx": None} | dict.fromkeys(("k_cache", "v_cache"), shaped(1, 5, 2, 16)),
    ),
    (KVCACHE, {"num_splits": -1}),
    (KVCACHE, {"return_softmax_lse": False}),
    (KVCACHE, {"softmax_lse": None}),
    ("argmax", {"dim": 2}),
    ("argmax", {"dim": -3}),
    ("argmax", {"input": shaped(3, 0)}),
    ("argmax", {"out": shaped(3, 1)}),
    (SAMPLING, {"filter_apply_order": "top_p_first"}),
    (SAMPLING, {"offset": -1}),
    (SAMPLING, {"logits": shaped(3, 0)}),
    (SAMPLING, {"indices": None, "top_k": shaped(2)}),
]

BAD_TYPES = [
    ("add", {"other": typed("float16")}),
    ("embedding", {"out": typed("float16")}),
    ("gemm", {"b": typed("bfloat16")}),
    ("linear", {"input": typed("float16"), "out": typed("float16")}),
    ("linear", {"weight": typed("float16"), "bias": typed("bfloat16")}),
    ("rms_norm", {"out": typed("bfloat16")}),
    ("fused_add_rms_norm", {"residual": typed("bfloat16")}),
    ("rotary_embedding", {"key": typed("float16")}),
    (CACHE_WRITE, {"kv_cache_dtype": "fp8", "key_cache": typed("float32")}),
    (CACHE_WRITE, {"key_cache": typed("uint8"), "value_cache": typed("uint8")}),
    (VARLEN, {"cu_seqlens_q": typed("int64")}),
    (VARLEN, {"v": typed("float16")}),
    (KVCACHE, {"softmax_lse": typed("float16")}),
    ("argmax", {"out": typed("int32")}),
]

# The bad index comes last, so that a kernel which checked as it went would have written.
BAD_INDICES = [
    ("embedding", {"input": ints(0, 1, 5)}),
    ("embedding", {"input": ints(0, 1, -1)}),
    ("embedding", {"input": ints(0, 1, 2**32)}),
    ("embedding", {"input": ints(0, 1, 5), "max_norm": 0.1}),
    ("rotary_embedding", {"positions": ints(0, 1, 5)}),
    ("rotary_embedding", {"positions": ints(0, 1, -1)}),
    (CACHE_WRITE, {"slot_mapping": ints(0, 1, 8)}),
    (CACHE_WRITE, {"slot_mapping": ints(0, 1, 2**63 - 1)}),
    (VARLEN, {"cu_seqlens_q": ints(0, 2, 4)}),
    (VARLEN, {"cu_seqlens_q": ints(-1, 1, 3)}),
    (VARLEN, {"cu_seqlens_k": ints(0, 3, 2)}),
    (VARLEN, {"cu_seqlens_k": ints(0, 3, 6)}),
    (VARLEN, {"max_seqlen_q": 1}),
    (VARLEN, {"max_seqlen_k": 2}),
    (VARLEN, paged_varlen([0, 0], [1, 3])),
    (VARLEN, paged_varlen([0, 0], [1, -1])),
    (VARLEN, paged_varlen([0], [1]) | {"cu_seqlens_k": ints(0, 2, 5)}),
    (KVCACHE, {"cache_seqlens": ints(1, 4)}),
    (KVCACHE, {"cache_seqlens": ints(1, -1)}),
    (KVCACHE, {"cache_seqlens": ints(1, 2**31 - 1)}),
    (KVCACHE, {"cache_batch_idx": ints(0, 3)}),
    (KVCACHE, {"cache_batch_idx": ints(0, -1)}),
    (KVCACHE, {"cache_leftpad": ints(0, -1)}),
    (KVCACHE, {"cache_leftpad": ints(0, 6)}),
    (KVCACHE, {"rotary_cos": shaped(4, 8), "rotary_sin": shaped(4, 8)}),
    (KVCACHE, paged_kvcache([0], [3])),
    (KVCACHE, paged_kvcache([0], [-1])),
    (SAMPLING, {"indices": ints(0, 3)}),
    (SAMPLING, {"indices": ints(0, -1)}),
    (SAMPLING, {"logits": lambda case, _: case.tensor([[0, 0], [0, 0], [0, np.nan]])}),
]


def each_of(table):
    ids = [f"{operator}-{'-'.join(changes)}-" for operator, changes in table]
    return pytest.mark.parametrize(("operator", "changes"), table, ids=ids)


def assert_changes_refused(device, operator, changes, error):
    case, arguments = plain_call(operator, device)
    for name, change in changes.items():
        if change is None:
            del arguments[name]
        else:
            arguments[name] = change(case, arguments.get(name)) if callable(change) else change
    assert_refused(case, arguments, error, *changes)


@each_of(BAD_VALUES)
def test_bad_shape_or_attribute(device, operator, changes):
    assert_changes_refused(device, operator, changes, ValueError)


@each_of(BAD_TYPES)
def test_dtypes_that_do_not_go_together(device, operator, changes):
    assert_changes_refused(device, operator, changes, TypeError)


@each_of(BAD_INDICES)
def test_bad_index_in_a_cpu_tensor(operator, changes):
    assert_changes_refused("cpu", operator, changes, ValueError)


@pytest.mark.parametrize("alpha", [0.5, np.nan, np.inf])
def test_integers_need_a_whole_alpha(device, alpha):
    case, arguments = plain_call("add", device, "int32")
    assert_refused(case, arguments | {"alpha": alpha}, ValueError, "alpha")


def test_dropout_is_not_implemented(device):
    assert_changes_refused(device, VARLEN, {"dropout_p": 0.1}, NotImplementedError)
