"""Finds each weight's bytes in the safetensors files. The ranks read them themselves."""

import functools
import itertools
import math
import re
import warnings
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from .._specs.parts import Shape, View, Weight
from .._specs.stack import Stack
from . import quantized, stored
from .schemes import Scheme
from .settings import Settings
from .source import CONFIG, Files
from .stored import Axis, StoredArray, StoredTensor
from .tensor_files import FLOATS, Entry, entries_of

_SINGLE = "model.safetensors"
_INDEX = ".index.json"
# Older checkpoints store what follows from the config.
_DERIVED = re.compile(r"rotary|(inv_freq|_cached|position_ids|masked_bias|causal_mask)$")
# Towers for images and sound, and layers that predict further tokens.
BESIDE_TEXT = re.compile(
    r"^(model\.)?(vis(ion_\w+|ual)|audio_\w+|embed_(vision|audio)|multi_modal_\w+|mtp)\."
)
_ADAPTER = re.compile(r"\.(lora_\w+|base_layer|ia3_l|modules_to_save)(\.|$)")


class OtherTensorsError(ValueError):
    """The files are sound, but do not hold the config's model."""


def has_weights(files: Files) -> bool:
    return any(files.size(name) is not None for name in (_SINGLE, _SINGLE + _INDEX))


def weight_files(files: Files, config: Settings) -> list[str]:
    """Their names. Only an index is fetched for that."""
    candidates = [_SINGLE, _SINGLE + _INDEX]
    if stated := config.get("transformers_weights"):
        candidates = [_inside(f"{config.origin}: transformers_weights", stated)]
    # A note that the hub lacked them may be out of date.
    present = (
        name
        for insist in (False, True)
        for name in candidates
        if files.size(name, insist) is not None
    )
    if (found := next(present, None)) is None:
        raise files.missing(f"{' or '.join(candidates)} (pickled weights are never loaded)")
    if not found.endswith(_INDEX):
        return [found]
    weight_map = Settings.read(files.require(found)).section("weight_map")
    wanted = (file for name, file in weight_map.values.items() if not BESIDE_TEXT.search(name))
    return sorted({_inside(weight_map.origin, file) for file in wanted})


def tensors_by_name(
    files: Files,
    filenames: list[str],
    model: Stack,
    exact: bool = False,
    scheme: Scheme | None = None,
) -> dict[str, StoredTensor]:
    """Unless `exact`, names may be spelled otherwise, and there may be more tensors."""
    entries: dict[str, Entry] = {}
    for filename in filenames:
        entries |= entries_of(files.require(filename))
    if adapted := next(filter(_ADAPTER.search, entries), None):
        raise NotImplementedError(
            f"{entries[adapted]} belongs to a PEFT adapter, which must be saved apart from its "
            "base, or merged with PEFT's merge_and_unload"
        )
    finder = _Finder(known := Names(entries, model, exact), scheme)
    # A tied pair may be saved under either name. If both are there, both are used.
    embedding, head = finder.find(model.embedding), finder.find(model.head)
    if model.tied_head and embedding is None:
        embedding, head = head, None
    ends = {model.embedding.name: embedding, model.head.name: head}

    by_name: dict[str, StoredTensor] = {}
    for name, weight in model.tensors.items():
        if (tensor := ends[name] if name in ends else finder.find(weight)) is not None:
            by_name[name] = tensor
        elif name != model.head.name or not model.tied_head:
            names = [name] * ("[" not in name) + [view.name for view in weight.views]
            raise OtherTensorsError(f"model {files.name} has no tensor {' or '.join(names)}")
    spare = (_DERIVED.pattern, BESIDE_TEXT.pattern, model.spare, *[quantized.SPARE] * bool(scheme))
    if unused := list(itertools.filterfalse(re.compile("|".join(spare)).search, known.unused())):
        if exact:
            raise OtherTensorsError(f"model {files.name} has a further tensor {unused[0]}")
        warnings.warn(
            f"model {files.name} has {len(unused)} tensors that are not part of the model in "
            f"{CONFIG}, such as {unused[0]}; as in Transformers, they are not used",
            stacklevel=5,
        )
    return by_name


class Names:
    """Unless `exact`, they may be spelled otherwise."""

    def __init__(self, entries: dict[str, Entry], model: Stack, exact: bool = False) -> None:
        self._entries, self._exact = entries, exact
        self._body = model.embedding.name.partition(".")[0] + "."
        self._used: set[str] = set()

    def take(self, name: str) -> Entry | None:
        # Transformers adds or drops the name of the body, as it does between a model and its base.
        inner = name.removeprefix(self._body)
        within_towers = [f"{each}language_model.{inner}" for each in ("model.", "")]
        others = (inner, self._body + name, f"language_model.{name}", *within_towers)
        for spelling in (name,) if self._exact else (name, *others):
            if spelling in self._entries:
                self._used.add(spelling)
                return self._entries[spelling]
        return None

    def unused(self) -> list[str]:
        return sorted(self._entries.keys() - self._used)


@functools.cache
def _steps(first: int, count: int, step: int = 1) -> NDArray[np.int32]:
    return np.arange(first, first + count * step, step, dtype=np.int32)


def part_of(matrix: StoredTensor, view: View, weight: Weight) -> StoredTensor:
    """`matrix` is the one that `view` lies in: some of its rows, or their transpose."""
    first = view.start // view.shape[-1] % view.shape[-2]
    if view.column_stride == 1:
        return matrix.with_rows(_steps(first, weight.rows))
    return matrix.with_rows(_steps(first, weight.columns)).transposed()


class _Finder:
    def __init__(self, names: Names, scheme: Scheme | None) -> None:
        self._names, self._scheme = names, scheme

    def find(self, weight: Weight) -> StoredTensor | None:
        if tensor := self._quantized(weight.name, weight.shape):
            return tensor
        if entry := self._names.take(weight.name):
            return entry.floats(weight.shape)
        views = (self._within(view, weight) for view in weight.views)
        return next(filter(None, views), None) or self._join_shards(weight)

    def _quantized(
        self, name: str, shape: Shape, member: tuple[int, int] | None = None
    ) -> StoredTensor | None:
        """`member` is its index in a stack, and their count."""
        if self._scheme is None or len(shape) != 2:
            return None

        def lookup(ending: str) -> Entry | None:
            if name.endswith(".weight"):
                entry = self._names.take(name.removesuffix("weight") + ending)
            else:  # A bare parameter's name stands in place of "weight".
                entry = self._names.take(name + f"_{ending}".removeprefix("_weight"))
            return entry.member(*member) if entry and member else entry

        return quantized.Matrix(self._scheme, lookup, (shape[0], shape[1])).find()

    def _within(self, view: View, weight: Weight) -> StoredTensor | None:
        index, start = divmod(view.start, math.prod(view.shape[-2:]))
        member = (index, view.shape[0]) if len(view.shape) == 3 else None
        if member and view.column_stride > 1:
            # As floats, gpt-oss stores each expert's transpose; in MXFP4, the matrix itself.
            is_mxfp4 = self._scheme is not None and self._scheme.method == "mxfp4"
            if is_mxfp4 and (matrix := self._quantized(view.name, view.shape[:0:-1], member)):
                return matrix.with_rows(_steps(start, weight.rows, view.row_stride))
        elif len(weight.shape) == 2 and (
            matrix := self._quantized(view.name, view.shape[-2:], member)
        ):
            return part_of(matrix, view, weight)
        if (entry := self._names.take(view.name)) is None:
            return None
        entry.floats(view.shape)
        axes = Axis(view.row_stride or weight.columns), Axis(view.column_stride)
        offset = entry.element_offset(view.start)
        return StoredTensor(
            weight.shape, StoredArray(entry.path, offset, FLOATS[entry.dtype], *axes)
        )

    def _join_shards(self, weight: Weight) -> StoredTensor | None:
        """A huge table is cut into parts that are all as long as the first, but for the last."""
        stem = weight.name.removesuffix("weight")
        names = (f"{stem}shard_{index}.weight" for index in itertools.count())
        entries = list(filter(None, itertools.takewhile(bool, map(self._names.take, names))))
        if not entries or not entries[0].shape:
            return None
        heights = [entries[0].shape[0]] * (len(entries) - 1)
        heights.append(max(weight.rows - sum(heights), 0))
        shapes = ((height, weight.columns) for height in heights)
        return stored.stacked(list(map(Entry.floats, entries, shapes)))


def _inside(origin: str, filename: object) -> str:
    if not isinstance(filename, str) or not filename.isprintable():
        raise ValueError(f"{origin} must name a file, but holds {filename!r:.80}")
    if PurePosixPath(filename).is_absolute() or ".." in PurePosixPath(filename).parts:
        raise ValueError(f"{origin}: {filename} is outside the model's folder")
    return filename
