"""Every dtype on NumPy alone. bfloat16 is stored as its bits."""

import numpy as np

FLOATS = ("float32", "float16", "bfloat16")
INDICES = ("int64", "int32")
INTEGERS = (*INDICES, "int16", "int8", "uint64", "uint32", "uint16", "uint8")
REALS = (*FLOATS, "float64")
NUMBERS = (*REALS, *INTEGERS)
ALL = (*NUMBERS, "bool")


def is_float(dtype):
    return "float" in dtype


def storage(dtype):
    return np.dtype({"bfloat16": "uint16", "bool": "uint8"}.get(dtype, dtype))


def encode(values, dtype):
    """Rounds to nearest, ties to even; to a 16-bit float by way of f32, as kernels do."""
    values = np.asarray(values)
    if dtype == "bool":
        return np.asarray(values != 0, np.uint8)
    if dtype not in FLOATS:
        return values.astype(dtype)
    single = values.astype(np.float32)
    if dtype != "bfloat16":
        return single.astype(dtype, copy=False)
    bits = single.view(np.uint32)
    nearest = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return np.where(np.isnan(single), 0x7FC0, nearest).astype(np.uint16)


def decode(stored, dtype):
    """A copy of the values: f64 for floats, while integers keep their type."""
    if dtype == "bfloat16":
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    return np.array(stored, np.float64 if is_float(dtype) else None, order="C")


def rounded(values, dtype):
    return decode(encode(values, dtype), dtype)
