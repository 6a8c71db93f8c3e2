"""llama.cpp, through its C interface."""

import ctypes
import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import infini
import llama_cpp
import numpy as np
from numpy.typing import NDArray

# What llama.cpp calls the counterpart of each of our weight formats.
FORMATS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
_CHUNK_TOKENS = 2048
_ERROR_LEVEL = 4


def _log_errors(level: int, text: bytes, _: object) -> None:
    if level == _ERROR_LEVEL:
        print(text.decode(errors="replace"), end="", file=sys.stderr)


_LOG_CALLBACK = llama_cpp.llama_log_callback(_log_errors)


def restart_with_huge_pages() -> None:
    """llama.cpp does not ask for huge pages as we do, but decodes up to a fifth faster in them.

    glibc reads the setting when a process starts. Child processes do not get it.
    """
    setting = "glibc.malloc.hugetlb=1"
    if os.environ.pop("GLIBC_TUNABLES", None) != setting:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": setting})


def start() -> str:
    """Returns the version, and the features that it was built with."""
    llama_cpp.llama_log_set(_LOG_CALLBACK, ctypes.c_void_p())
    llama_cpp.llama_backend_init()
    features = llama_cpp.llama_print_system_info().decode().strip(" |")
    return f"llama-cpp-python {llama_cpp.__version__}: `{features}`"


def quantize(source: Path, target: Path, weights: str) -> None:
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{FORMATS[weights]}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(parameters)):
        raise RuntimeError(f"llama.cpp could not quantise {source}")


@dataclass(frozen=True)
class Settings:
    flash_attention: bool = True
    batch: int = 512
    repack: bool = True

    def __str__(self) -> str:
        return (
            f"`-fa {'on' if self.flash_attention else 'off'} -ub {self.batch}"
            f"{'' if self.repack else ' --no-repack'}`"
        )


class Peer:
    """A model with one sequence. Its cache is f16 unless `exact_cache`."""

    def __init__(
        self, path: Path, settings: Settings, tokens: int, exact_cache: bool = False
    ) -> None:
        loading = llama_cpp.llama_model_default_params()
        loading.use_extra_bufts = settings.repack
        loading.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE  # Read into huge pages, not mapped.
        model = llama_cpp.llama_model_load_from_file(bytes(path), loading)
        if not model:
            raise RuntimeError(f"llama.cpp could not load {path}")
        self._model = model
        weakref.finalize(self, llama_cpp.llama_model_free, model)

        running = llama_cpp.llama_context_default_params()
        running.n_ctx, running.n_batch, running.n_ubatch = tokens, _CHUNK_TOKENS, settings.batch
        running.n_threads = running.n_threads_batch = infini.get_num_threads()
        running.flash_attn_type = int(settings.flash_attention)
        if exact_cache:
            running.type_k = running.type_v = llama_cpp.GGML_TYPE_F32
        context = llama_cpp.llama_init_from_model(model, running)
        if not context:
            raise RuntimeError(f"llama.cpp could not run {path} with {settings}")
        self._context = context
        weakref.finalize(self, llama_cpp.llama_free, context)

    @property
    def bits_per_weight(self) -> float:
        size, count = llama_cpp.llama_model_size, llama_cpp.llama_model_n_params
        return float(8 * size(self._model) / count(self._model))

    def truncate(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), 0, length, -1)

    def feed(self, tokens: Sequence[int]) -> None:
        """Computes the last token's logits, and samples nothing."""
        for start in range(0, len(tokens), _CHUNK_TOKENS):
            self._decode(tokens[start : start + _CHUNK_TOKENS], every_row=False)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        self.truncate(0)
        self._decode(tokens, every_row=True)
        vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(self._model))
        rows = llama_cpp.llama_get_logits(self._context)
        return np.array(np.ctypeslib.as_array(rows, (len(tokens), vocabulary)), np.float32)

    def _decode(self, tokens: Sequence[int], every_row: bool) -> None:
        count = len(tokens)
        batch = llama_cpp.llama_batch(count, (ctypes.c_int32 * count)(*tokens))
        if every_row:
            batch.logits = (ctypes.c_int8 * count)(*[1] * count)
        if code := llama_cpp.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {code}")
