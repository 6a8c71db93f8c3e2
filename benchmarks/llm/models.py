"""The models that are compared, in our format and in the peers'."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from infini.llm import Model
from infini.llm._files.locating import locate
from infini.llm._files.source import CONFIG

from ..model import MODEL
from . import gguf_file, quantized_checkpoint, random_checkpoint
from .peer import IK_LLAMA_CPP, LLAMA_CPP, OPENVINO, PEERS, Peer, Process
from .turns import VOCABULARY

SMALL, LARGE = "135M", "1B"
# Experts and a hybrid, which run beside the two llama.cpps in fewer rows.
GRANITE, HYBRID, EXPERTS = OTHERS = "Granite-1B-A400M", "Qwen3.5-0.8B", "Qwen3-30B-4-layers"
# For quantised files, and for what our own rounding costs.
MEDIUM, GRANITE_4 = "360M", "Granite-4-350M"
_REAL = {
    SMALL: MODEL,
    MEDIUM: "HuggingFaceTB/SmolLM2-360M-Instruct",
    GRANITE: "ibm-granite/granite-3.1-1b-a400m-instruct",
    GRANITE_4: "ibm-granite/granite-4.0-350m",
}
_RANDOM = {
    LARGE: random_checkpoint.LLAMA_1B,
    HYBRID: random_checkpoint.QWEN3_5_08B,
    EXPERTS: random_checkpoint.QWEN3_30B_FOUR_LAYERS,
}
# What GGUF calls the counterpart of each of our weight formats.
FORMATS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
# Files that we load as they are.
FILES = ("Q4_K_M", "IQ4_XS", "Q8_0")
# Past the small model's own, which makes no difference to its speed.
_CONTEXT = 16384
_EXCERPT_SHARE = 8
_TOKENIZER = "tokenizer.json"


@dataclass(frozen=True)
class Subject:
    """A real model, or a published shape with random weights. What `cache` lacks is written."""

    name: str
    cache: Path
    is_excerpt: bool = False

    @property
    def excerpt(self) -> "Subject":
        """An eighth of the layers, a short vocabulary and random weights, to try settings on."""
        return replace(self, is_excerpt=True)

    @property
    def checkpoint(self) -> Path:
        if self.name in _REAL and not self.is_excerpt:
            files = locate(_REAL[self.name])
            files.require("model.safetensors")
            return files.require(CONFIG).parent
        folder = self._path("")
        if not (folder / CONFIG).exists():
            random_checkpoint.write(self._random_config(), folder)
        return folder

    @property
    def tokenizer(self) -> Path:
        return locate(_REAL[self.name]).require(_TOKENIZER)

    @functools.cache  # noqa: B019 - the models are meant to stay loaded.
    def ours(self, weights: str) -> Model:
        return self.load(weights)

    def load(self, weights: str, dtype: str | None = None) -> Model:
        return Model.load(
            self.source(weights),
            quantize=weights if weights in ("int8", "int4") else None,
            dtype=dtype,
            context_length=_CONTEXT,
            speculate=False,
        )

    def source(self, weights: str) -> Path:
        """What we load."""
        if weights in quantized_checkpoint.SCHEMES:
            write = functools.partial(quantized_checkpoint.write, self.checkpoint, weights)
            return self._cached(f"-{weights}", write)
        return self.checkpoint if weights in FORMATS else self._gguf(weights)

    def peers_for(self, weights: str) -> tuple[Peer, ...]:
        if weights in quantized_checkpoint.SCHEMES:
            return ()
        return (LLAMA_CPP, IK_LLAMA_CPP) if self.name in OTHERS or weights in FILES else PEERS

    def is_run_wrongly_by(self, peer: Peer) -> bool:
        """Its logits are then unrelated to llama.cpp's. It is timed all the same."""
        return peer == IK_LLAMA_CPP and self.name in (GRANITE, GRANITE_4)

    def file_for(self, peer: Peer, weights: str) -> Path:
        forms = {LLAMA_CPP: self._gguf, IK_LLAMA_CPP: self._untied_gguf, OPENVINO: self._openvino}
        return forms[peer](weights)

    def served(self) -> Path:
        """A server needs a text for each token. The small model's vocabulary is filled up."""
        small = locate(MODEL).require(_TOKENIZER)
        if self.name == SMALL:
            return self.checkpoint

        def write(folder: Path) -> None:
            folder.mkdir(exist_ok=True)
            for file in self.checkpoint.iterdir():
                (folder / file.name).symlink_to(file)
            described = json.loads(small.read_text(encoding="utf-8"))
            ids, size = described["model"]["vocab"], random_checkpoint.LLAMA_1B["vocab_size"]
            ids |= {f"word{index}": index for index in range(len(ids), size)}
            (folder / _TOKENIZER).write_text(json.dumps(described))

        return self._cached("-served", write)

    def served_gguf(self, weights: str) -> Path:
        sources = self._gguf(weights), self.served() / _TOKENIZER
        write = functools.partial(gguf_file.write_with_tokenizer, *sources)
        return self._cached(f"-{FORMATS.get(weights, weights)}-served.gguf", write)

    def _path(self, suffix: str) -> Path:
        self.cache.mkdir(parents=True, exist_ok=True)
        return self.cache.absolute() / f"{self.name}{'-excerpt' * self.is_excerpt}{suffix}"

    def _random_config(self) -> random_checkpoint.Config:
        if not self.is_excerpt:
            return _RANDOM[self.name]
        whole = replace(self, is_excerpt=False).checkpoint / CONFIG
        config: random_checkpoint.Config = json.loads(whole.read_text())
        # Every fourth layer of the hybrid has attention.
        fewest = 4 if self.name == HYBRID else 1
        return (
            {"head_dim": config["hidden_size"] // config["num_attention_heads"]}
            | config
            | {
                "num_hidden_layers": max(-(-config["num_hidden_layers"] // _EXCERPT_SHARE), fewest),
                "vocab_size": VOCABULARY,
            }
        )

    def _cached(self, suffix: str, write: Callable[[Path], object]) -> Path:
        path = self._path(suffix)
        if not path.exists():
            partial = path.with_suffix(".partial")
            write(partial)
            partial.rename(path)
        return path

    def _gguf(self, weights: str) -> Path:
        def write(path: Path) -> None:
            if weights == "bf16":
                gguf_file.write(self.checkpoint, path)
            else:
                LLAMA_CPP.process.call(
                    "quantize", self._gguf("bf16"), path, FORMATS.get(weights, weights)
                )

        return self._cached(f"-{FORMATS.get(weights, weights)}.gguf", write)

    def _untied_gguf(self, weights: str) -> Path:
        """ik_llama.cpp repacks no head that is tied to the embedding, which slows its decode."""
        if self.name == EXPERTS:
            return self._gguf(weights)
        write = functools.partial(gguf_file.write_untied, self._gguf(weights))
        return self._cached(f"-{FORMATS.get(weights, weights)}-untied.gguf", write)

    def _openvino(self, weights: str) -> Path:
        def write(path: Path) -> None:
            # Not the engine's process, in which PyTorch's threads and memory would stay.
            with contextlib.closing(Process(OPENVINO.environment, "openvino_export")) as exporter:
                if weights == "bf16":
                    exporter.call("export", self.checkpoint, path)
                else:
                    exporter.call("compress", self._openvino("bf16"), path, weights)

        return self._cached(f"-{weights}-openvino", write)
