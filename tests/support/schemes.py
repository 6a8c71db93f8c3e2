"""Small checkpoints with random quantised matrices, and their float twins."""

import math
import shutil

import torch
import transformers
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32, unpack_from_int32
from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization.lifecycle.forward import dequantize
from safetensors.torch import load_file, save_file

from support.checkpoints import PLAIN, edit_json, save_family

# Two and three ranks cut through groups of 128.
GROUPED = {"hidden_size": 256, "intermediate_size": 384, "head_dim": 96}
GROUPED |= {"num_attention_heads": 4, "num_key_value_heads": 2}
_SPREAD = 0.08


def _scales(shape, spread, dtype=torch.float16):
    return (_SPREAD / spread * (0.5 + torch.rand(shape))).to(dtype)


def _words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def _by_library(codes, scales, zeros=None, groups=None, **arguments):
    if groups is not None:
        order = groups.argsort(stable=True)
        return _by_library(codes[:, order], scales, zeros, **arguments)[:, order.argsort()]
    arguments = QuantizationArgs(symmetric=zeros is None, **arguments)
    return dequantize(codes, scales.float(), zeros, arguments, dtype=torch.float32)


def awq(group=128):
    def matrix(rows, columns):
        stored = {
            "qweight": _words(columns, rows // 8),
            "qzeros": _words(columns // group, rows // 8),
            "scales": _scales((columns // group, rows), 6),
        }
        converted = AutoAWQConverter(group_size=group).process(
            {f"m.{name}": tensor for name, tensor in stored.items()}
        )
        scales = converted["m.weight_scale"]
        codes = unpack_from_int32(converted["m.weight_packed"], 4, torch.Size((rows, columns)))
        zeros = unpack_from_int32(converted["m.weight_zero_point"], 4, scales.shape, packed_dim=0)
        return stored, _by_library(codes, scales, zeros, num_bits=4, group_size=group)

    return {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"}, matrix


def gptq(bits=4, group=128, *, reordered=False, symmetric=False, label="gptq"):
    """Its zero points are lowered as GPTQModel does it: whole words, which may borrow."""
    middle, ones = 2 ** (bits - 1), {4: 0x11111111, 8: 0x01010101}[bits]

    def matrix(rows, columns):
        size = columns if group == -1 else group
        codes = torch.randint(-middle, middle, (rows, columns), dtype=torch.int8)
        scales = _scales((rows, columns // size), middle * 0.7)
        zeros = torch.randint(-middle, middle, scales.shape, dtype=torch.int8) * (not symmetric)
        groups = ((torch.randperm if reordered else torch.arange)(columns) // size).int()
        stored = {
            "qweight": pack_to_int32(codes.T, bits, packed_dim=0),
            "qzeros": pack_to_int32(zeros.T, bits) - ones * (label == "gptq"),
            "scales": scales.T,
            "g_idx": groups,
        }
        return stored, _by_library(codes, scales, zeros, groups, num_bits=bits, group_size=size)

    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "sym": symmetric}
    return config | {"desc_act": reordered, "checkpoint_format": label}, matrix


def _compressed(layout, weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


def packed(bits=4, group=128, *, symmetric=True, reordered=False, dtype=torch.bfloat16):
    middle, arguments = 2 ** (bits - 1), {"num_bits": bits, "group_size": group}

    def matrix(rows, columns):
        words, shape = _words(rows, columns * bits // 32), torch.Size((rows, columns))
        scales = _scales((rows, columns // group), middle * 0.7, dtype)
        stored = {
            "weight_packed": words,
            "weight_scale": scales,
            "weight_shape": torch.tensor(shape),
        }
        zeros = groups = None
        if not symmetric:
            stored["weight_zero_point"] = points = _words(rows * bits // 32, columns // group)
            zeros = unpack_from_int32(points, bits, scales.shape, packed_dim=0)
        if reordered:
            stored["weight_g_idx"] = groups = (torch.randperm(columns) // group).int()
        codes = unpack_from_int32(words, bits, shape)
        return stored, _by_library(codes, scales, zeros, groups, **arguments)

    weights = arguments | {"type": "int", "strategy": "group", "symmetric": symmetric}
    return _compressed("pack-quantized", weights), matrix


def int8():
    def matrix(rows, columns):
        codes = torch.randint(-128, 128, (rows, columns), dtype=torch.int8)
        scales = _scales((rows, 1), 74)
        stored = {"weight": codes, "weight_scale": scales, "input_scale": torch.ones(1)}
        return stored, _by_library(codes, scales, num_bits=8, strategy="channel")

    return _compressed(
        "int-quantized", {"type": "int", "num_bits": 8, "strategy": "channel"}
    ), matrix


def fp8(strategy, *, name="weight_scale", dtype=torch.float32):
    def matrix(rows, columns):
        codes = (torch.randn(rows, columns) * 50).to(torch.float8_e4m3fn)
        blocks = math.ceil(rows / 128), math.ceil(columns / 128)
        shape = {"tensor": (1,), "channel": (rows, 1), "block": blocks}[strategy]
        scales = spread = _scales(shape, 50, dtype)
        if strategy == "block":
            spread = torch.kron(scales.float(), torch.ones(128, 128))[:rows, :columns]
        return {"weight": codes, name: scales}, codes.float() * spread.float()

    if name == "weight_scale_inv":
        return {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}, matrix
    weights = {"type": "float", "num_bits": 8, "strategy": strategy}
    weights["block_structure"] = [128, 128] if strategy == "block" else None
    return _compressed("float-quantized", weights), matrix


def reference(folder, **options):
    load = transformers.AutoModelForCausalLM.from_pretrained
    return load(folder, dtype=torch.float32, **PLAIN, **options).float()


def save_quantized(folder, scheme, family="llama", floats=("embed", "lm_head", ".gate."), **config):
    """Returns the folder of its twin. Matrices with any of `floats` in their names stay so."""
    described, matrix = scheme
    twin = folder / "floats"
    save_family(twin, family, **GROUPED | config)
    tensors, stored = load_file(twin / "model.safetensors"), {}
    for name, tensor in tensors.items():
        if tensor.ndim != 2 or any(part in name for part in floats):
            stored[name] = tensor
            continue
        parts, tensors[name] = matrix(*tensor.shape)
        stored |= {name.removesuffix("weight") + end: part for end, part in parts.items()}
    for place, each in ((twin, tensors), (folder, stored)):
        dense = {name: tensor.contiguous() for name, tensor in each.items()}
        save_file(dense, place / "model.safetensors", {"format": "pt"})
    shutil.copy(twin / "config.json", folder)
    edit_json(folder / "config.json", quantization_config=described)
    return twin
