"""PEFT's plain LoRA adapters."""

import math
import os
import re
from dataclasses import replace

from .._specs.parts import Weight
from .._specs.stack import Stack
from .checkpoint import BESIDE_TEXT, Names, has_weights, part_of
from .locating import locate
from .settings import Settings
from .source import Files
from .stored import LowRank, StoredTensor
from .tensor_files import Entry, entries_of

_CONFIG = "adapter_config.json"
_WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."
# Each would make it another kind of adapter.
_OFF = (
    *("use_dora", "use_qalora", "use_bdlora", "lora_bias", "fan_in_fan_out", "modules_to_save"),
    *("layer_replication", "target_parameters", "trainable_token_indices", "arrow_config"),
    *("alora_invocation_tokens", "ensure_weight_tying"),
    *("kasa_config", "monteclora_config", "velora_config"),
)
# The others also change the base model's weights.
_INITIALIZATIONS = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")


class Adapter:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._config = config = Settings.read(files.require(_CONFIG))
        config.choice("peft_type", "LORA")
        config.choice("task_type", "CAUSAL_LM")
        config.choice("bias", "none")
        config.choice("init_lora_weights", *_INITIALIZATIONS)
        for key in _OFF:
            config.choice(key, False, [], {})
        if files.size(_WEIGHTS, insist=True) is None:
            raise files.missing(f"{_WEIGHTS} (pickled weights are never loaded)")

    @property
    def has_tokenizer(self) -> bool:
        """One that was trained with other tokens or another template is saved with them."""
        return self.files.size("tokenizer_config.json") is not None and any(
            self.files.size(name) for name in ("tokenizer.json", "tokenizer.model", "vocab.json")
        )

    @property
    def base(self) -> str:
        name = self._config.get("base_model_name_or_path")
        if not isinstance(name, str) or not name:
            raise ValueError(
                f"{self._config.origin} names no base_model_name_or_path; give the base as the "
                "model, and this as its adapter"
            )
        return name

    def apply(self, stack: Stack, tensors: dict[str, StoredTensor]) -> None:
        entries = entries_of(self.files.require(_WEIGHTS))
        names = Names({name.removeprefix(_PREFIX): each for name, each in entries.items()}, stack)
        self._replace_ends(names, stack, tensors)
        tables = {stack.embedding.name, stack.layer_inputs and stack.layer_inputs.table.name}
        for name, weight in stack.tensors.items():
            if len(weight.shape) != 2:
                continue
            find = self._of_table if name in tables else self._of_matrix
            if (low_rank := find(names, weight)) is not None:
                tensor = tensors.get(name, StoredTensor(weight.shape))
                tensors[name] = replace(tensor, low_rank=low_rank)
        if unused := [name for name in names.unused() if not BESIDE_TEXT.search(name)]:
            raise ValueError(
                f"adapter {self.files.name} has {len(unused)} tensors that are no LoRA factors of "
                f"the model's matrices, such as {unused[0]}"
            )

    def _replace_ends(self, names: Names, stack: Stack, tensors: dict[str, StoredTensor]) -> None:
        """PEFT also saves the embedding and the head, if it adapts either or they were resized."""
        for weight in (stack.head, stack.embedding):
            module = weight.name.removesuffix(".weight")
            if entry := names.take(f"{module}.base_layer.weight") or names.take(weight.name):
                name = weight.name if weight.name in tensors else stack.embedding.name
                tensors[name] = entry.floats(weight.shape, "the base model")

    def _of_table(self, names: Names, weight: Weight) -> LowRank | None:
        found = self._factors(names, weight.name, weight.shape[::-1], "lora_embedding_{}")
        return found and LowRank(found.up, found.down.transposed(), found.rank, found.scale)

    def _of_matrix(self, names: Names, weight: Weight) -> LowRank | None:
        if found := self._factors(names, weight.name, weight.shape, "lora_{}.weight"):
            return found
        for view in (each for each in weight.views if len(each.shape) == 2):
            if found := self._factors(names, view.name, view.shape, "lora_{}.weight"):
                return part_of(StoredTensor(view.shape, low_rank=found), view, weight).low_rank
        return None

    def _factors(
        self, names: Names, name: str, shape: tuple[int, ...], ending: str
    ) -> LowRank | None:
        module = name.removesuffix(".weight")
        down, up = (names.take(f"{module}.{ending.format(letter)}") for letter in "AB")
        if down is None or up is None:
            if alone := down or up:
                raise ValueError(f"{alone} is one of two LoRA factors, but the other is missing")
            return None
        rank = max(down.shape[0], 1) if down.shape else 1
        divisor = math.sqrt(rank) if self._config.choice("use_rslora", False, True) else rank
        return LowRank(
            down.floats((rank, shape[1]), "the base model"),
            up.floats((shape[0], rank), "the base model"),
            rank,
            self._alpha(down) / divisor,
        )

    def _alpha(self, factor: Entry) -> float:
        module = factor.name.removeprefix(_PREFIX).rpartition(".lora_")[0]
        patterns = self._config.section("alpha_pattern")
        for pattern in patterns.values:
            try:
                if re.fullmatch(rf"(.*\.)?({pattern})", module):
                    return patterns.real(pattern)
            except re.error as error:
                raise ValueError(f"{patterns.origin}: {pattern!r:.80}: {error}") from error
        return self._config.real("lora_alpha", 8)


def locate_with_adapter(
    model: str | os.PathLike[str], adapter: str | os.PathLike[str] | None
) -> tuple[Files, Adapter | None]:
    """The model may be an adapter itself, with its base beside it or named in it."""
    files = locate(model)
    if files.size(_CONFIG) is None:
        return files, None if adapter is None else Adapter(locate(adapter))
    if adapter is not None:
        raise ValueError(f"adapter needs a base model, but model {files.name} is an adapter itself")
    own = Adapter(files)
    # As in Transformers, weights beside one on the hub are not its base: it may be merged in them.
    return files if not files.are_remote and has_weights(files) else locate(own.base), own
