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
from support.refusals import assert_refused, like, refusal
from support.tensors import Tensor, Upload, map_tensors, overlay

SAMPLING = "top_k_top_p_sampling_from_logits"
ALIGN = "moe_align_block_size"
ANY_DTYPE = {
    ("cast", "input"),
    ("cast", "out"),
    ("copy", "src"),
    ("copy", "out"),
    ("argmax", "input"),
}
# Another length of the last axis makes another valid call.
ANY_LENGTH = {
    ("argmax", "input"),
    (SAMPLING, "logits"),
    ("sample", "history"),
    ("paged_attention", "block_table"),
    ("select_key_groups", "block_table"),
    ("select_key_groups", "out_table"),
    (ALIGN, "sorted_token_ids"),
    (ALIGN, "experts_ids"),
    ("moe_sum", "expert_map"),
    ("select_columns", "input"),
    ("moe_wna16_gemm", "sorted_token_ids"),
    ("moe_wna16_gemm", "expert_ids"),
    ("select_columns", "input"),
}

every_operator = pytest.mark.parametrize("operator", PLAIN_CALLS)


def tensors_of(arguments):
    return {name: x for name, x in arguments.items() if isinstance(x, Tensor)}


def outputs_of(arguments):
    return {name: x for name, x in tensors_of(arguments).items() if x.written and all(x.shape)}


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
        if (operator, name) in ANY_LENGTH:
            shapes.pop()
        if name == "out" and operator in ("add", "mul", "copy"):
            shapes[0] = (8,)
        for shape in shapes:
            wrong = arguments | {name: like(case, tensor, shape)}
            with refusal(operator, ValueError, *arguments) as raised:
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
        arrays = map_tensors(lambda tensor: tensor.stored().copy(), arguments)
        arrays[name].flags.writeable = False
        with refusal(operator, ValueError, name):
            getattr(infini.ops, operator)(**arrays)
        for key, tensor in tensors_of(arguments).items():
            assert arrays[key].tobytes() == tensor.stored().tobytes()


@every_operator
def test_an_output_that_overlaps_itself(device, operator):
    case, arguments = plain_call(operator, device)
    for name, tensor in outputs_of(arguments).items():
        if tensor.shape == (1,):
            continue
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
        if shift >= np.prod(arguments[second].shape):
            continue
        overlay(arguments[first], arguments[second], shift)
        assert_refused(case, arguments, ValueError, f"{first} and {second}")
