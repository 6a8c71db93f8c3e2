"""Random weights in the formats that come quantised, with what other libraries make of them."""

import importlib.util

import numpy as np
import torch
from infini import ops

from support import missing
from support.dtypes import rounded
from support.tensors import Tensor, Upload

GGUF_FORMATS = (
    *("q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"),
    *("iq4_nl", "iq4_xs", "mxfp4"),
)
# The bits of a code, the columns of a group and the dtype of a scale.
CODE_FORMATS = {
    "uint4_g32_f16": (4, 32, "float16"),
    "uint4_g32_bf16": (4, 32, "bfloat16"),
    **{f"uint{b}_g{size}": (b, size, "float32") for b in (4, 8) for size in (32, 64, 128)},
    "fp8_g128": (8, 128, "float32"),
}
IMPORTED_FORMATS = (*GGUF_FORMATS, *CODE_FORMATS)


def _gguf():
    """A GPU machine seldom has it, and only the GGUF formats need it."""
    if importlib.util.find_spec("gguf") is None:
        missing("needs the Python package gguf")
    return importlib.import_module("gguf")


def _gguf_type(format):
    return _gguf().GGMLQuantizationType[format.upper()]


def block_size(format):
    """In columns, and in bytes."""
    return _gguf().GGML_QUANT_SIZES[_gguf_type(format)]


def dequantized_blocks(blocks, format):
    with np.errstate(all="ignore"):
        return _gguf().quants.dequantize(blocks, _gguf_type(format))


def random_blocks(rng, rows, columns, format, largest=np.inf):
    """Any bytes whose values are finite, and no larger."""
    width, size = block_size(format)
    count = -(-columns // width)
    blocks = np.zeros((rows * count, size), np.uint8)
    unfit = np.ones(len(blocks), bool)
    while unfit.any():
        blocks[unfit] = rng.integers(256, size=(unfit.sum(), size))
        unfit[unfit] = ~(abs(dequantized_blocks(blocks[unfit], format)) < largest).all(-1)
    return blocks.reshape(rows, count * size)


def fp8_values(codes):
    return torch.from_numpy(codes).view(torch.float8_e4m3fn).float().numpy()


def random_source(case, rows, columns, format, largest=1e3):
    """The arguments of `pack_weight` before `packed`, and the weight that they mean."""
    rng = case.rng
    if format in GGUF_FORMATS:
        blocks = random_blocks(rng, rows, columns, format, largest)
        values = dequantized_blocks(blocks, format) if blocks.size else np.zeros((rows, columns))
        arguments = {"weight": case.tensor(blocks, "uint8"), "format": format, "columns": columns}
        return arguments, values[:, :columns].astype(np.float64)
    bits, size, dtype = CODE_FORMATS[format]
    codes = rng.integers(2**bits, size=(rows, columns), dtype=np.uint8)
    scales = rounded(rng.normal(size=(rows, -(-columns // size))) / 2**bits, dtype)
    zeros = case.maybe(rng.integers(2**bits, size=scales.shape))

    def spread(terms):
        return np.repeat(terms, size, axis=1)[:, :columns].astype(np.float32)

    if format == "fp8_g128":
        codes[codes % 128 == 127] = 0
        levels, zeros = fp8_values(codes), None
    else:
        levels = codes - (np.float32(2 ** (bits - 1)) if zeros is None else spread(zeros))
    arguments = {
        "weight": case.tensor(codes, "uint8"),
        "scales": case.tensor(scales, case.choice((dtype, "float32"))),
        "zero_points": None if zeros is None else case.tensor(zeros, "uint8"),
        "format": format,
    }
    return arguments, (levels * spread(scales)).astype(np.float64)


def pack(case, arguments, shape):
    out = case.packed_output(shape, arguments["format"])
    upload = Upload(arguments | {"packed": out}, case.device)
    ops.pack_weight(**upload.arguments)
    packed = Tensor.allocate(out.shape, out.strides, "uint8")
    packed[...] = upload.outputs()["packed"]
    return packed
