"""What a config says of quantised weights. All that it can show to be unsupported is refused."""

from collections.abc import Callable
from typing import NamedTuple

from .settings import Settings

_GROUP_UNIT = 32
_FP8_GROUP_UNIT = 128
_LAYOUTS = ("pack-quantized", "int-quantized", "float-quantized", "naive-quantized")


class Scheme(NamedTuple):
    method: str
    # Of rows and of columns: how many may share a scale, besides one and all.
    row_runs: frozenset[int] = frozenset()
    column_runs: frozenset[int] = frozenset()
    # Whether each zero point is stored less 1.
    lowers_zeros: bool = False
    # Whether every 4-bit zero point is 8, whatever is stored.
    is_symmetric: bool = False


def scheme_of(config: Settings) -> Scheme | None:
    if config.get("quantization"):
        raise NotImplementedError(f"{config.origin}: quantization, as MLX has it, is not supported")
    if not config.get("quantization_config"):
        # Early checkpoints of compressed-tensors have this key instead.
        early = config.section("compression_config")
        return _compressed_tensors(early) if early.get("format") in _LAYOUTS else None
    section = config.section("quantization_config")
    # Early checkpoints of bitsandbytes name no method.
    named = section.with_defaults({"quant_method": "bitsandbytes"})
    method: str = named.choice("quant_method", *_READERS)
    return _READERS[method](section)


def _group(section: Settings, key: str, unit: int, default: int = -1) -> frozenset[int]:
    return _runs(section, key, section.count(key, default, lowest=-1), unit)


def _runs(section: Settings, key: str, size: int, unit: int) -> frozenset[int]:
    if size != -1 and (size < 1 or size % unit):
        raise NotImplementedError(
            f"{section.origin}: {key} {size} is not supported; it must be a multiple of {unit}"
        )
    return frozenset({size} - {-1})


def _blocks(section: Settings, key: str, unit: int) -> tuple[frozenset[int], frozenset[int]]:
    if not (sizes := section.integers(key)):
        return frozenset(), frozenset()
    if len(sizes) != 2:
        raise ValueError(f"{section.origin}: {key} must hold two sizes, but is {sizes!r:.40}")
    return _runs(section, key, sizes[0], 1), _runs(section, key, sizes[1], unit)


def _awq(section: Settings) -> Scheme:
    for key in ("version", "format"):
        section.choice(key, "gemm", "GEMM")
    for key in ("bits", "w_bit"):
        section.choice(key, 4)
    section.choice("zero_point", True)
    if section.get("backend") == "llm-awq":
        section.choice("backend", "autoawq")
    key = "q_group_size" if "q_group_size" in section.values else "group_size"
    return Scheme("awq", column_runs=_group(section, key, _GROUP_UNIT, 128))


def _gptq(section: Settings) -> Scheme:
    labels = [section.choice(key, "gptq", "gptq_v2") for key in ("checkpoint_format", "format")]
    section.choice("is_marlin_format", False)
    section.choice("pack_dtype", "int32")
    for key in ("rotation", "adapter"):
        section.choice(key, None, {})
    # Some modules may have settings of their own.
    dynamic = section.section("dynamic")
    sections = [section, *(dynamic.section(key) for key in dynamic.values if key[:2] != "-:")]
    runs: frozenset[int] = frozenset()
    for each in sections:
        each.choice("bits", 4, 8)
        runs |= _group(each, "group_size", _GROUP_UNIT, 128 if each is section else -1)
    is_symmetric = all(each.get("sym", each is not section) for each in sections)
    return Scheme("gptq", frozenset(), runs, "gptq_v2" not in labels, is_symmetric)


def _compressed_tensors(section: Settings) -> Scheme:
    section.choice("quantization_status", "compressed", "frozen")
    section.choice("transform_config", None, {})
    section.section("sparsity_config").choice("format", "dense")
    groups = section.section("config_groups")
    if groups.values:
        section.choice("format", *_LAYOUTS, "mixed-precision")
    rows: frozenset[int] = frozenset()
    columns: frozenset[int] = frozenset()
    for group in map(groups.section, groups.values):
        group.choice("format", *_LAYOUTS)
        weights = group.section("weights")
        is_float = weights.choice("type", "int", "float") == "float"
        weights.choice("num_bits", *((8,) if is_float else (8, 4)))
        weights.choice("strategy", "tensor", "channel", "group", "block")
        unit = _FP8_GROUP_UNIT if is_float else _GROUP_UNIT
        heights, widths = _blocks(weights, "block_structure", unit)
        rows, columns = rows | heights, columns | widths | _group(weights, "group_size", unit)
    return Scheme("compressed-tensors", rows, columns)


def _fp8(section: Settings) -> Scheme:
    section.choice("fmt", "e4m3")
    section.choice("expert_dtype", "fp8")
    return Scheme("fp8", *_blocks(section, "weight_block_size", _FP8_GROUP_UNIT))


_READERS: dict[str, Callable[[Settings], Scheme]] = {
    "awq": _awq,
    "gptq": _gptq,
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
    "mxfp4": lambda _: Scheme("mxfp4"),
}
