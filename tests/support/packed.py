"""Packed weights, and how far a product with them may be off."""

import numpy as np
from infini import ops

from support.case import Case
from support.coverage import COMPOSED_SLOT, serving_slots
from support.dtypes import FLOATS, rounded
from support.expectations import ROUNDINGS

GPUS = ("nvidia", "iluvatar", "metax", "moore", "hygon")
INTEGER_FORMATS = ("int8", "int6", "int5", "int4", "bell4")
FORMATS = (*FLOATS, *INTEGER_FORMATS)


def in_each_layout(case):
    for slot in serving_slots(case.device, case.operator, case.dtype):
        case.slot = slot
        yield


def unpack(case, packed, format, shape):
    reader = Case("packed_embedding", case.device, "float32")
    rows = reader.tensor(np.arange(shape[0]), "int32")
    arguments = {"input": rows, "packed": packed, "format": format, "out": reader.output(shape)}
    return reader.run(arguments)["out"]


def groups_of(matrix):
    rows, columns = matrix.shape
    return np.pad(matrix, ((0, 0), (0, -columns % 32))).reshape(rows, -(-columns // 32), 32)


def for_each_element(of_groups, columns):
    return np.repeat(of_groups, 32, axis=1)[:, :columns]


def random_weight(case, rows, columns, format):
    """Packed, and the values that it holds."""
    weight = case.input((rows, columns), "float32", finite=format not in FLOATS)
    packed = case.packed(weight, format)
    if format in FLOATS:
        return packed, rounded(weight.values(), format)
    return packed, unpack(case, packed, format, weight.shape)


def input_rounding(a, slot):
    """How far native kernels may move each input. The composed slot moves none."""
    if a.device in GPUS:
        # As far as rounding each weight to the dtype of the input moves their product.
        shares = {"float16": 2.0**-10, "bfloat16": 2.0**-8}
        return abs(a.input) * (0 if a.format in FLOATS else shares.get(a.dtype, 0))
    if slot == COMPOSED_SLOT or a.device == "ascend":
        return 0 * a.input
    if a.format not in (*FLOATS, "fp8_g128"):
        steps = abs(groups_of(a.input)).max(-1) / 127
        return for_each_element(steps, a.input.shape[1]) * (0.5 + 2.0**-14)
    may_round = getattr(a, "may_round", False) and a.format in ("bfloat16", "fp8_g128")
    may_round = may_round and a.dtype != "bfloat16"
    return abs(a.input) * 2.0**-8 * may_round


def weight_rounding(a, weight):
    """Ascend unpacks integers into the dtype that the other tensors share."""
    dtypes = {dtype for name, dtype in a.dtypes.items() if name != "packed"}
    if a.device != "ascend" or a.format not in ("int8", "int4", "q8_0", "q4_0") or len(dtypes) > 1:
        return 0 * weight
    share, least = ROUNDINGS.get(a.dtype, (0, 0))
    return np.maximum(abs(weight) * share, least)


def packed_array(weight, format, slot=None):
    shape = ops.packed_shape(*weight.shape, format, implementation_index=slot)
    packed = np.empty(shape, np.uint8)
    ops.pack_weight(weight, format, packed)
    return packed
