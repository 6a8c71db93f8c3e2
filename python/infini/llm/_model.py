"""A loaded model."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Set
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from infini import _core, rt

from . import _checkpoint, _families, _files, _numbers
from ._generation import Batch, FinishReason, Generation, Request
from ._options import Defaults, Options
from ._settings import Settings
from ._tokenizer import TextStream, Tokenizer

_DTYPE_SPELLINGS = {
    "float32": ("float32", "f32", "fp32"),
    "float16": ("float16", "f16", "fp16"),
    "bfloat16": ("bfloat16", "bf16"),
}
_QUANTIZATIONS = ("int8", "int4")


def _dtype_name(argument: str, dtype: object) -> str | None:
    if dtype is None:
        return None
    spelled = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    for name, spellings in _DTYPE_SPELLINGS.items():
        if spelled in spellings:
            return name
    raise ValueError(f"{argument} must be one of {', '.join(_DTYPE_SPELLINGS)}, but is {dtype!r}")


def _plain(values: Any) -> Any:
    """The elements of a framework's tensor are tensors, not integers."""
    return values.tolist() if hasattr(values, "tolist") else values


def _as_batch(prompt: Any) -> tuple[Iterable[Any], bool]:
    """The prompts, and whether they came as a list of them."""
    prompt = _plain(prompt)
    if isinstance(prompt, str | bytes | Set | Mapping) or not isinstance(prompt, Iterable):
        return [prompt], False
    rest = iter(prompt)
    first = list(itertools.islice(rest, 1))
    items = itertools.chain(first, rest)
    if first and isinstance(_plain(first[0]), Iterable):
        return items, True
    return [items], False


class Model:
    """A language model on one or more devices. `Model.load` makes it; threads may share it."""

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("a Model is made by Model.load(id_or_folder), not by Model(...)")

    def _open(self, files: _files.Files, device: str, tp: int, *formats: str | None) -> None:
        config = Settings.read(files.require(_files.CONFIG))
        self._architecture, names = _families.describe(config)
        # Everything that can be refused from the small files is, before the weights are fetched.
        _core.Decoder.check_ranks(self._architecture, tp)
        if files.are_remote:
            weights = names.count_weights(self._architecture)
            _core.Decoder.check_loadable(weights, device, tp, *formats)
        self._defaults = Defaults(Settings.read(files.find("generation_config.json")), config)
        self._tokenizer = Tokenizer(files)
        tensors = _checkpoint.tensors_by_role(files, self._architecture, names)
        self._decoder = _core.Decoder(self._architecture, tensors, device, tp, *formats)

    @classmethod
    def load(
        cls,
        id_or_folder: str | os.PathLike[str],
        device: str = "cpu",
        tp: int = 1,
        dtype: object = None,
        *,
        kv_dtype: object = None,
        quantize: str | None = None,
    ) -> "Model":
        """Loads a checkpoint from a folder or the Hugging Face hub.

        `tp` ranks share the model, on consecutive devices from `device` on. `dtype` is that of the
        activations: by default float32 on the CPU, and the checkpoint's elsewhere. `kv_dtype`
        is that of the KV cache, by default the same. `quantize`, "int8" or "int4", converts the
        weights as they are loaded.

        Under `mpirun -n <tp>` each process holds one rank, and all must make the same calls.
        """
        tp = _numbers.integer("tp", tp, 1, _numbers.LARGEST_COUNT)
        dtypes = _dtype_name("dtype", dtype), _dtype_name("kv_dtype", kv_dtype)
        if quantize is not None and quantize not in _QUANTIZATIONS:
            choices = " or ".join(_QUANTIZATIONS)
            raise ValueError(f"quantize must be {choices}, but is {quantize!r}")
        rt.capabilities(device)  # Refuses an absent device before anything is downloaded.
        model = cls.__new__(cls)
        model._open(_files.locate(id_or_folder), device, tp, *dtypes, quantize)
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
        """The dtype of the activations."""
        return self._decoder.dtype

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """Row `i` scores each token as the one after `token_ids[: i + 1]`."""
        tokens = self._checked("token_ids", token_ids)
        self._decoder.check_tokens(tokens)
        logits = np.empty((len(tokens), self.vocab_size), np.float32)
        self._decoder.logits(tokens, logits)
        return logits

    @overload
    def generate(  # type: ignore[overload-overlap]
        self,
        prompt: str | Iterable[int],
        *,
        max_new_tokens: int = ...,
        temperature: float | None = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        seed: int | None = ...,
        raw: bool = ...,
        stop_token_ids: Iterable[int] | None = ...,
    ) -> Generation: ...

    @overload
    def generate(
        self,
        prompt: Iterable[str | Iterable[int]],
        *,
        max_new_tokens: int = ...,
        temperature: float | None = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        seed: int | None = ...,
        raw: bool = ...,
        stop_token_ids: Iterable[int] | None = ...,
    ) -> list[Generation]: ...

    def generate(
        self,
        prompt: str | Iterable[int] | Iterable[str | Iterable[int]],
        *,
        max_new_tokens: int = 512,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        raw: bool = False,
        stop_token_ids: Iterable[int] | None = None,
    ) -> Generation | list[Generation]:
        """Starts an answer, which is computed as its text is iterated over.

        Text goes through the chat template unless `raw`; token ids are used as they are. What is
        left as None follows the model's own settings. A temperature of 0 is greedy.

        A list of prompts gives a list of answers, which are computed as one batch.
        """
        options = Options(max_new_tokens, temperature, top_k, top_p, seed)
        prompts, several = _as_batch(prompt)
        stops = self._stops(stop_token_ids)
        batch, generations = Batch(self._decoder), []
        for index, each in enumerate(prompts):
            name = f"prompt[{index}]" if several else "prompt"
            tokens, templated = self._encode(name, each, raw)
            request = self._request(name, tokens, templated, options, stops)
            generations.append(Generation(batch, request))
        return generations if several else generations[0]

    def _encode(self, name: str, prompt: Any, raw: bool) -> tuple[list[int], bool]:
        """The tokens, and whether they went through the chat template."""
        if not isinstance(prompt, str):
            return self._checked(name, prompt), False
        if not prompt:
            return [], False
        tokens = self._tokenizer.encode(prompt, raw=raw, context=self.context_length, name=name)
        templated = not raw and self._tokenizer.has_template
        if not raw and not templated:
            message = "the model has no chat template, so it continues the prompt as raw text"
            warnings.warn(message, stacklevel=3)
        return tokens, templated

    def _stops(self, stop_token_ids: Iterable[int] | None = None) -> frozenset[int]:
        if stop_token_ids is not None:
            return frozenset(self._checked("stop_token_ids", stop_token_ids, ordered=False))
        stated = self._defaults.stop_token_ids
        stops = self._tokenizer.end_token_ids if stated is None else stated
        return stops | self._tokenizer.turn_end_token_ids

    def _request(
        self, name: str, tokens: list[int], templated: bool, options: Options, stops: frozenset[int]
    ) -> Request:
        if not tokens:
            raise ValueError(f"the {name} is empty")
        room = self.context_length - len(tokens)
        if room < 1:
            raise ValueError(
                f"the {name} has {len(tokens)} tokens, but it and the answer must fit in the "
                f"model's context of {self.context_length}"
            )
        self._decoder.check_tokens(tokens)
        stream = TextStream(self._tokenizer, () if templated else tokens)
        reason: FinishReason = "length" if options.max_new_tokens <= room else "context"
        return Request(
            tokens,
            options.sampling(self._defaults),
            stops,
            (min(options.max_new_tokens, room), reason),
            stream if self._tokenizer.exists else None,
        )

    def _checked(self, name: str, token_ids: Iterable[int], ordered: bool = True) -> list[int]:
        if ordered and isinstance(token_ids, Set | Mapping):
            kind = type(token_ids).__name__
            raise TypeError(f"{name} must be an ordered sequence of token ids, but is a {kind}")
        values = _plain(token_ids)
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(f"{name} must be a sequence of token ids, but is {values!r:.40}")
        return [
            _numbers.integer(f"the token id {name}[{index}]", token, 0, self.vocab_size - 1)
            for index, token in enumerate(values)
        ]
