"""From a model's name to its parts. What can be refused before a download is."""

import os
import warnings
from collections.abc import Callable
from typing import NamedTuple

from infini import _core, rt

from . import _families, _numbers
from ._files import checkpoint, gguf_names, kinds
from ._files.adapter import locate_with_adapter
from ._files.channels import order_channels
from ._files.schemes import scheme_of
from ._files.source import Files
from ._files.stored import StoredTensor
from ._gguf.model import GgufModel
from ._requests.decoding import GenerationSettings
from ._requests.loop import Loop
from ._specs.stack import Stack
from ._text.tokenizer import Tokenizer
from ._widths import widen

_DTYPE_SPELLINGS: dict[str, tuple[str, ...]] = {
    "float32": ("float32", "f32", "fp32"),
    "float16": ("float16", "f16", "fp16"),
    "bfloat16": ("bfloat16", "bf16"),
}
_QUANTIZATIONS = ("int8", "int4")
_PROBE = "A draft guesses 42 tokens; l'élève, 学生."
# Takes the count of float weights and the bytes in the files. Either may be 0, for unknown.
_Check = Callable[[Stack, int, int], None]


class _Source(NamedTuple):
    stack: Stack
    settings: GenerationSettings
    tokenizer: Tokenizer
    tensors: dict[str, StoredTensor]


class Parts(NamedTuple):
    stack: Stack
    settings: GenerationSettings
    tokenizer: Tokenizer
    runner: _core.ModelRunner


def load(
    id_or_folder: str | os.PathLike[str],
    device: str,
    tp: int,
    pp: int,
    dtype: object,
    kv_dtype: object,
    quantize: str | None,
    context_length: int | None,
    cache_tokens: int | None,
    speculate: bool | None,
    draft: str | os.PathLike[str] | None,
    adapter: str | os.PathLike[str] | None,
) -> tuple[Parts, Loop]:
    tp = _numbers.integer("tp", tp, 1, _numbers.LARGEST_COUNT)
    pp = _numbers.integer("pp", pp, 1, _numbers.LARGEST_COUNT)
    if context_length is not None:
        context_length = _numbers.integer(
            "context_length", context_length, 1, _numbers.LARGEST_COUNT
        )
    if cache_tokens is not None:
        cache_tokens = _numbers.integer("cache_tokens", cache_tokens, 1, _numbers.LARGEST_COUNT)
    if not isinstance(speculate, bool | None):
        raise TypeError(f"speculate must be True, False or None, but is {speculate!r:.40}")
    for name, value in (("draft", draft), ("adapter", adapter)):
        if not isinstance(value, str | os.PathLike | None):
            raise TypeError(f"{name} must be a Hugging Face id or a folder, but is {value!r:.40}")
    if draft is not None and speculate is False:
        raise ValueError("draft is a way to speculate, but speculate is False")
    if quantize is not None and quantize not in _QUANTIZATIONS:
        raise ValueError(f"quantize must be {' or '.join(_QUANTIZATIONS)}, but is {quantize!r}")
    activations = _dtype_name("dtype", dtype, _DTYPE_SPELLINGS | {"mixed": ("mixed",)})
    formats = activations, _dtype_name("kv_dtype", kv_dtype, _DTYPE_SPELLINGS), quantize
    rt.capabilities(device)  # Refuses an absent device.
    on_cpu = rt.Device(device).type == "cpu"

    drafter = None
    if draft is not None:
        # First, as it is the smaller. Its rounding can change no answer.
        rough = (None, None, "int4") if on_cpu else formats
        try:
            drafter = _open(draft, device, tp, pp, rough, context_length)
        except (ValueError, NotImplementedError) as error:
            raise ValueError(f"draft cannot be used: {error}") from error
    parts = _open(id_or_folder, device, tp, pp, formats, context_length, adapter)
    if drafter is not None:
        _require_same_tokens(parts.tokenizer, drafter.tokenizer)
    speculates = on_cpu if speculate is None else speculate
    engine = _core.Engine(parts.runner, cache_tokens, speculates, drafter and drafter.runner)
    return parts, Loop(parts.runner, engine)


def _require_same_tokens(model: Tokenizer, draft: Tokenizer) -> None:
    if not (model.exists and draft.exists):
        return
    own, other = (each.encode("text", _PROBE, enclose=False, fit=False) for each in (model, draft))
    if own != other:
        raise ValueError("draft must have the model's tokenizer, but it gives a text other ids")


def _open(
    id_or_folder: str | os.PathLike[str],
    device: str,
    tp: int,
    pp: int,
    formats: tuple[str | None, str | None, str | None],
    context_length: int | None,
    adapter_name: str | os.PathLike[str] | None = None,
) -> Parts:
    files, adapter = locate_with_adapter(id_or_folder, adapter_name)

    def check(stack: Stack, weights: int, stored_bytes: int) -> None:
        _core.ModelRunner.check_ranks(stack, tp, pp)
        if files.are_remote:
            _core.ModelRunner.check_loadable(weights, stored_bytes, device, tp * pp, *formats)

    text_files = adapter.files if adapter and adapter.has_tokenizer else None
    if filenames := gguf_names.chosen(files):
        source = _read_gguf(files, filenames, text_files, context_length, check)
    else:
        source = _read_safetensors(files, text_files or files, context_length, check)
    stack, settings, tokenizer, tensors = source
    if adapter is not None:
        adapter.apply(stack, tensors)
    order_channels(stack, tensors)
    if formats[2] == "int4":
        widen(stack, tensors, rt.Device(device).type)
    runner = _core.ModelRunner(stack, tensors, device, tp, *formats, pp)
    return Parts(stack, settings, tokenizer, runner)


def _read_gguf(
    files: Files, filenames: list[str], text_files: Files | None, context: int | None, check: _Check
) -> _Source:
    model = GgufModel(files, filenames, context)
    check(model.stack, 0, model.stored_bytes)
    tokenizer = model.tokenizer
    if text_files is not None:
        tokenizer = Tokenizer.of_files(text_files, model.config, model.stack.context)
    return _Source(model.stack, GenerationSettings(model.config), tokenizer, model.tensors())


def _read_safetensors(
    files: Files, text_files: Files, context: int | None, check: _Check
) -> _Source:
    config = _families.text_config(whole := kinds.read_config(files))
    purpose = kinds.other_purpose(files, config)
    try:
        stack = _families.describe(config, context)
    except (NotImplementedError, ValueError):
        if purpose is None:
            raise
        raise purpose.refusal() from None
    scheme = scheme_of(config)
    weights = 0 if scheme else stack.count_weights()
    check(stack, weights, 0)
    settings = GenerationSettings(config, files.find("generation_config.json"))
    tokenizer = Tokenizer.of_files(text_files, config, stack.context)
    filenames = checkpoint.weight_files(files, config)
    # The sizes of a multimodal checkpoint's files would count its towers.
    if files.are_remote and config is whole:
        check(stack, weights, sum(files.size(name, insist=True) or 0 for name in filenames))
    # Whatever it is called, a model with exactly the tensors for writing text can do that.
    exact = purpose is not None and not purpose.may_write
    try:
        tensors = checkpoint.tensors_by_name(files, filenames, stack, exact, scheme)
    except checkpoint.OtherTensorsError:
        if purpose is None:
            raise
        raise purpose.refusal() from None
    if purpose is not None:
        warnings.warn(f"{purpose}; its answers may mean nothing", stacklevel=5)
    files.report_doubts()
    return _Source(stack, settings, tokenizer, tensors)


def _dtype_name(argument: str, dtype: object, choices: dict[str, tuple[str, ...]]) -> str | None:
    if dtype is None:
        return None
    spelled = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    for name, spellings in choices.items():
        if spelled in spellings:
            return name
    raise ValueError(f"{argument} must be one of {', '.join(choices)}, but is {dtype!r}")
