"""A loaded model."""

import os
import warnings
from collections.abc import Iterable, Mapping, Set

import numpy as np
from numpy.typing import NDArray

from infini import _core, rt

from . import _checkpoint, _families, _files, _numbers
from ._generation import FinishReason, Generation
from ._options import Defaults, Options
from ._settings import Settings
from ._tokenizer import TextStream, Tokenizer

_DTYPE_SPELLINGS = {
    "float32": ("float32", "f32", "fp32"),
    "float16": ("float16", "f16", "fp16"),
    "bfloat16": ("bfloat16", "bf16"),
}


def _dtype_name(dtype: object) -> str:
    spelled = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    for name, spellings in _DTYPE_SPELLINGS.items():
        if spelled in spellings:
            return name
    raise ValueError(f"dtype must be one of {', '.join(_DTYPE_SPELLINGS)}, but is {dtype!r}")


class Model:
    """A language model on one or more devices. `Model.load` makes it; threads may share it."""

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("a Model is made by Model.load(id_or_folder), not by Model(...)")

    def _open(self, files: _files.Files, device: str, tp: int, dtype: str | None) -> None:
        config = Settings.read(files.require(_files.CONFIG))
        self._architecture, names = _families.describe(config)
        # Everything that can be refused from the small files is, before the weights are fetched.
        _core.Decoder.check_ranks(self._architecture, tp)
        self._defaults = Defaults(Settings.read(files.find("generation_config.json")), config)
        self._tokenizer = Tokenizer(files)
        tensors = _checkpoint.tensors_by_role(files, self._architecture, names)
        self._decoder = _core.Decoder(self._architecture, tensors, device, tp, dtype)

    @classmethod
    def load(
        cls,
        id_or_folder: str | os.PathLike[str],
        device: str = "cpu",
        tp: int = 1,
        dtype: object = None,
    ) -> "Model":
        """Loads a checkpoint from a folder or the Hugging Face hub.

        `tp` ranks share the model, on consecutive devices from `device` on. `dtype` is that of the
        activations: by default float32 on the CPU, and the checkpoint's elsewhere.

        Under `mpirun -n <tp>` each process holds one rank, and all must make the same calls.
        """
        tp = _numbers.integer("tp", tp, 1, _numbers.LARGEST_COUNT)
        activations = None if dtype is None else _dtype_name(dtype)
        rt.capabilities(device)  # Refuses an absent device before anything is downloaded.
        model = cls.__new__(cls)
        model._open(_files.locate(id_or_folder), device, tp, activations)
        return model

    @property
    def context_length(self) -> int:
        """The most tokens in a prompt and its answer together."""
        return self._architecture.context

    @property
    def vocab_size(self) -> int:
        return self._architecture.vocabulary

    @property
    def dtype(self) -> str:
        """The dtype of the activations and of the KV cache."""
        return self._decoder.dtype

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """Row `i` scores each token as the one after `token_ids[: i + 1]`."""
        tokens = self._checked("token_ids", token_ids)
        self._decoder.check_tokens(tokens)
        logits = np.empty((len(tokens), self.vocab_size), np.float32)
        self._decoder.logits(tokens, logits)
        return logits

    def generate(
        self,
        prompt: str | Iterable[int],
        *,
        max_new_tokens: int = 512,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        raw: bool = False,
        stop_token_ids: Iterable[int] | None = None,
    ) -> Generation:
        """Starts an answer, which is computed as its text is iterated over.

        Text goes through the chat template unless `raw`; token ids are used as they are. What is
        left as None follows the model's own settings. A temperature of 0 is greedy.
        """
        options = Options(max_new_tokens, temperature, top_k, top_p, seed)
        templated = False
        if not isinstance(prompt, str):
            tokens = self._checked("prompt", prompt)
        elif prompt:
            tokens = self._tokenizer.encode(prompt, raw=raw, context=self.context_length)
            templated = not raw and self._tokenizer.has_template
            if not raw and not templated:
                message = "the model has no chat template, so it continues the prompt as raw text"
                warnings.warn(message, stacklevel=2)
        else:
            tokens = []
        if not tokens:
            raise ValueError("the prompt is empty")
        room = self.context_length - len(tokens)
        if room < 1:
            raise ValueError(
                f"the prompt has {len(tokens)} tokens, but it and the answer must fit in the "
                f"model's context of {self.context_length}"
            )
        self._decoder.check_tokens(tokens)
        stops = self._defaults.stop_token_ids
        if stop_token_ids is not None:
            stops = frozenset(self._checked("stop_token_ids", stop_token_ids, ordered=False))
        elif stops is None:
            stops = self._tokenizer.end_token_ids
        stream = TextStream(self._tokenizer, () if templated else tokens)
        reason: FinishReason = "length" if max_new_tokens <= room else "context"
        return Generation(
            _core.DecoderSequence(self._decoder),
            tokens,
            options.sampling(self._defaults),
            stops,
            (min(max_new_tokens, room), reason),
            stream if self._tokenizer.exists else None,
        )

    def _checked(self, name: str, token_ids: Iterable[int], ordered: bool = True) -> list[int]:
        if ordered and isinstance(token_ids, Set | Mapping):
            kind = type(token_ids).__name__
            raise TypeError(f"{name} must be an ordered sequence of token ids, but is a {kind}")
        # The elements of a framework's tensor are tensors, not integers.
        values = token_ids.tolist() if hasattr(token_ids, "tolist") else token_ids
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"{name} must be a sequence of token ids, but is {values!r:.40}")
        return [
            _numbers.integer(f"the token id {name}[{index}]", token, 0, self.vocab_size - 1)
            for index, token in enumerate(values)
        ]
