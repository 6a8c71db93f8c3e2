"""The models that are compared, in our format and in llama.cpp's."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from infini.llm import Model

from ..model import MODEL
from . import gguf_file, peer, random_checkpoint

SMALL, LARGE = "135M", "1B"
# llama.cpp rounds activations to bf16, which costs a few hundredths. Another model is off by 1.
_MOST_DISAGREEMENT = 0.1
# Past the small model's own, which makes no difference to its speed.
_CONTEXT = 16384


@dataclass(frozen=True)
class Subject:
    """SmolLM2-135M, or Llama-3.2-1B's shape. What is missing from `cache` is written."""

    name: str
    cache: Path

    @property
    def source(self) -> str | Path:
        if self.name == SMALL:
            return MODEL
        folder = self.cache / self.name
        if not (folder / "config.json").exists():
            random_checkpoint.write(random_checkpoint.LLAMA_1B, folder)
        return folder

    @functools.cache  # noqa: B019 - the models are meant to stay loaded.
    def ours(self, weights: str) -> Model:
        return self.load(weights)

    def load(self, weights: str, dtype: str | None = None) -> Model:
        quantize = None if weights == "bf16" else weights
        return Model.load(self.source, quantize=quantize, dtype=dtype, context_length=_CONTEXT)

    def gguf(self, weights: str, excerpt: bool = False) -> Path:
        path = self.cache / f"{self.name}-{peer.FORMATS[weights]}{'-excerpt' * excerpt}.gguf"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            if weights == "bf16":
                gguf_file.write(self.source, partial, excerpt=excerpt)
            else:
                peer.quantize(self.gguf("bf16", excerpt), partial, weights)
            partial.rename(path)
        return path

    def check_same_model(self) -> float:
        """Returns how far llama.cpp's bf16 logits are from ours, as a share of their spread."""
        tokens = range(1000, 1024)
        ours = self.ours("bf16").logits(tokens)
        theirs = peer.Peer(self.gguf("bf16"), peer.Settings(), len(tokens))
        disagreement = float(np.std(theirs.logits(tokens) - ours) / np.std(ours))
        if not disagreement < _MOST_DISAGREEMENT:
            raise RuntimeError(
                f"llama.cpp's logits for {self.gguf('bf16')} differ from ours by "
                f"{disagreement:.0%} of their spread; delete the file if it is stale"
            )
        return disagreement
