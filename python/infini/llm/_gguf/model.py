"""A model in GGUF files."""

from .. import _families
from .._files.source import Files
from .._files.stored import StoredTensor
from . import architectures, text
from .container import Container
from .pieces import find_pieces
from .tensors import assemble


class GgufModel:
    """Making it refuses all that the headers show to be wrong, and reads no weights."""

    def __init__(self, files: Files, filenames: list[str], context: int | None) -> None:
        self._file = file = Container(files, filenames)
        config, architecture = architectures.configure(file)
        self.stack = _families.describe(config, context)
        self._pieces = find_pieces(file, self.stack, architecture.pairs_rows)
        self.config = text.with_generation_settings(file, config)
        self.tokenizer = text.tokenizer_of(file, config, self.stack.context)

    @property
    def stored_bytes(self) -> int:
        used = {piece.entry for pieces in self._pieces.values() for piece in pieces}
        return sum(entry.size for entry in used)

    def tensors(self) -> dict[str, StoredTensor]:
        """Downloads them."""
        self._file.fetch()
        return assemble(self._file, self.stack, self._pieces)
