"""Random checkpoints in safetensors' schemes. As published, only projections are quantised."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

_GROUP = 128
_SCALE = 0.004
SCHEMES = {
    "AWQ": {"quant_method": "awq", "group_size": _GROUP},
    "FP8": {"quant_method": "fp8", "weight_block_size": [_GROUP, _GROUP]},
}


def _awq(rows: int, columns: int) -> dict[str, torch.Tensor]:
    def words(height: int) -> torch.Tensor:
        return torch.randint(-(2**31), 2**31, (height, rows // 8), dtype=torch.int32)

    scales = torch.full((columns // _GROUP, rows), _SCALE, dtype=torch.float16)
    return {"qweight": words(columns), "qzeros": words(columns // _GROUP), "scales": scales}


def _fp8(weight: torch.Tensor) -> dict[str, torch.Tensor]:
    scales = torch.full([extent // _GROUP for extent in weight.shape], _SCALE)
    return {"weight": (weight / _SCALE).to(torch.float8_e4m3fn), "weight_scale_inv": scales}


def write(source: Path, scheme: str, folder: Path) -> None:
    """`source` has the same model in floats."""
    torch.manual_seed(0)
    tensors = load_file(source / "model.safetensors")
    for name in [name for name in tensors if name.endswith("proj.weight")]:
        weight = tensors.pop(name)
        parts = _fp8(weight) if scheme == "FP8" else _awq(*weight.shape)
        tensors |= {name.removesuffix("weight") + ending: part for ending, part in parts.items()}
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"quantization_config": SCHEMES[scheme]})
    )
