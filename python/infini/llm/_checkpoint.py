"""Finds each weight's bytes in the safetensors files. The decoder reads them itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from safetensors import SafetensorError, safe_open

from ._architecture import Architecture, Shape, TensorNames
from ._files import CONFIG, Files
from ._settings import Settings

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_SIZES = {"float32": 4, "float16": 2, "bfloat16": 2}
# Older checkpoints store what follows from the config.
_DERIVED = (".inv_freq",)


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    offset: int
    dtype: str
    shape: Shape


def tensors_by_role(
    files: Files, model: Architecture, names: TensorNames
) -> dict[str, StoredTensor]:
    stored: dict[str, StoredTensor] = {}
    for path in _weight_files(files):
        stored |= _list_tensors(path)
    # A tied pair may be saved under either name. If both are there, both are used.
    if model.tied_head and f"{names.head}.weight" in stored:
        embedding = f"{names.embedding}.weight"
        if embedding not in stored:
            stored[embedding] = stored.pop(f"{names.head}.weight")

    by_role: dict[str, StoredTensor] = {}
    for name, parts in names.tensors(model):
        tensor = stored.pop(name, None)
        if tensor is None:
            if "head" in parts and model.tied_head:
                continue
            raise ValueError(f"model {files.name} has no tensor {name}")
        shapes = list(parts.values())
        shape = (sum(part[0] for part in shapes), *shapes[0][1:])
        if tensor.shape != shape:
            raise ValueError(
                f"{tensor.path}: {name} must have shape {list(shape)} according to {CONFIG}, "
                f"but has {list(tensor.shape)}"
            )
        by_role.update(_split(tensor, parts))
    for name, tensor in stored.items():
        if not name.endswith(_DERIVED):
            raise ValueError(f"{tensor.path}: {name} is not part of the model in {CONFIG}")
    return by_role


def _split(tensor: StoredTensor, parts: dict[str, Shape]) -> Iterator[tuple[str, StoredTensor]]:
    offset = tensor.offset
    for role, shape in parts.items():
        yield role, replace(tensor, offset=offset, shape=shape)
        offset += _SIZES[tensor.dtype] * math.prod(shape)


def _weight_files(files: Files) -> list[Path]:
    if single := files.find(_SINGLE):
        return [single]
    index = files.find(_INDEX)
    if index is None:
        raise files.missing(f"{_SINGLE} or {_INDEX} (pickled weights are never loaded)")
    weight_map = Settings.read(index).section("weight_map")
    filenames = sorted(set(map(str, weight_map.values.values())))
    for filename in filenames:
        if PurePosixPath(filename).is_absolute() or ".." in PurePosixPath(filename).parts:
            raise ValueError(f"{weight_map.origin}: {filename} is outside the model's folder")
    return [files.require(filename) for filename in filenames]


def _list_tensors(path: Path) -> dict[str, StoredTensor]:
    try:
        with safe_open(path, framework="numpy") as file:
            views = [(name, file.get_slice(name)) for name in file.offset_keys()]
            layout = [(name, view.get_dtype(), tuple(view.get_shape())) for name, view in views]
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file: {error}") from error

    # `safe_open` has checked that the tensors follow one another up to the end of the file.
    tensors = {}
    offset = path.stat().st_size
    for name, code, shape in reversed(layout):
        if code not in _DTYPES:
            raise NotImplementedError(
                f"{path}: {name} is stored as {code}; only {', '.join(_DTYPES)} are supported"
            )
        dtype = _DTYPES[code]
        offset -= _SIZES[dtype] * math.prod(shape)
        tensors[name] = StoredTensor(path, offset, dtype, shape)
    return tensors
