"""llama.cpp's own converter, quantiser and vocabularies, which `make test` fetches."""

import functools
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from support import missing

_BUILD = Path(__file__).parents[2] / "build"
_SOURCE = _BUILD / "llama.cpp"
_QUANTIZER = _BUILD / "llama-quantize/bin/llama-quantize"


def _require(path):
    if not path.exists():
        missing(f"needs llama.cpp: run `make {path.relative_to(_BUILD.parent)}`")
    return path


def vocabulary(name):
    """A file without tensors, beside texts (`.inp`) and the original tokenizer's ids (`.out`)."""
    return _require(_SOURCE / "models") / f"ggml-vocab-{name}.gguf"


def convert(folder, target, *flags, has_tokenizer=True):
    _require(_SOURCE / "models")
    arguments = [str(folder), "--outfile", str(target), "--outtype=f32", *flags]
    _converter().submit(_convert, arguments, has_tokenizer).result()
    return target


def quantize(source, target, file_type):
    command = [_require(_QUANTIZER), source, target, file_type, "2"]
    subprocess.run(command, check=True, capture_output=True)
    return target


@functools.cache
def _converter():
    """It needs its own version of the `gguf` package, and takes seconds to start."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _convert(arguments, has_tokenizer):
    import logging
    from unittest import mock

    logging.disable()
    sys.path[:0] = str(_SOURCE / "gguf-py"), str(_SOURCE)
    import convert_hf_to_gguf
    from conversion.base import TextModel

    prepare = TextModel.prepare_metadata

    def prepare_without_tokenizer(self, vocab_only):
        self.set_vocab = self._set_vocab_none  # It knows vocabularies only by their hashes.
        prepare(self, vocab_only)

    sys.argv[1:] = arguments
    chosen = prepare if has_tokenizer else prepare_without_tokenizer
    with mock.patch.object(TextModel, "prepare_metadata", chosen):
        convert_hf_to_gguf.main()
