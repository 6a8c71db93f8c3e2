"""A config's section for rotation, from a file's keys and its tensors of factors."""

from typing import Any

from .container import Container
from .header import FLOATS
from .metadata import Metadata

DIVISORS, _SHORT, _LONG = FACTORS = tuple(
    f"rope_{name}.weight" for name in ("freqs", "factors_short", "factors_long")
)


def section(file: Container, keys: Metadata, head_size: int) -> dict[str, Any]:
    rotated = keys.count("rope.dimension_count", head_size)
    values: dict[str, Any] = {"rope_theta": keys.positive("rope.freq_base", 1e4)}
    if rotated != head_size:
        # The product with the head's size is rounded down.
        values["partial_rotary_factor"] = (rotated + 0.5) / head_size
    if rotated > head_size or rotated % 2:
        raise ValueError(
            f"{keys.origin}.rope.dimension_count must be even, up to {head_size}, but is {rotated}"
        )
    if original := keys.count("rope.scaling.original_context_length", 0, lowest=0):
        values["original_max_position_embeddings"] = original
    if DIVISORS in file:
        values["divisor_factor"] = _factors(file, DIVISORS, rotated // 2)

    kind = keys.choice("rope.scaling.type", "linear", "none", "yarn", "longrope")
    factor = keys.real("rope.scaling.factor", keys.real("rope.scale_linear", 0)) or 1
    if kind == "longrope" or _SHORT in file or _LONG in file:
        keys.choice("rope.scaling.factor", 1, 0)
        return values | {
            "rope_type": "longrope",
            "short_factor": _factors(file, _SHORT, rotated // 2),
            "long_factor": _factors(file, _LONG, rotated // 2),
            "attention_factor": keys.get("rope.scaling.attn_factor"),
        }
    keys.choice("rope.scaling.attn_factor", 1)
    if kind == "yarn":
        return values | _yarn(keys, factor)
    keys.ignore("rope.scaling.yarn_")
    return values | {"rope_type": "linear", "factor": 1 if kind == "none" else factor}


def _yarn(keys: Metadata, factor: float) -> dict[str, Any]:
    keys.choice("rope.scaling.yarn_ext_factor", 1)
    magnitude = keys.real("rope.scaling.yarn_attn_factor", 0)
    return {
        "rope_type": "yarn",
        "factor": factor,
        "beta_fast": keys.get("rope.scaling.yarn_beta_fast"),
        "beta_slow": keys.get("rope.scaling.yarn_beta_slow"),
        "truncate": keys.get("rope.scaling.yarn_truncate"),
        # A smaller one was a config's `attn_factor`, which neither Transformers nor llama.cpp uses.
        "attention_factor": magnitude if magnitude >= 1 else None,
    }


def _factors(file: Container, name: str, count: int) -> list[float]:
    entry = file.entry(name)
    if entry.shape != (count,) or entry.type not in FLOATS:
        raise ValueError(
            f"{file.origin}: {name} must hold {count} floats, but has shape {list(entry.shape)} "
            f"and type {entry.type}"
        )
    return list(file.floats(entry).tolist())
