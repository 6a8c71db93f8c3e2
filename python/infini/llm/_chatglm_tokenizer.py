"""ChatGLM3's SentencePiece vocabulary and chat format, which its checkpoint defines in code."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from ._files import Files
from ._messages import Messages

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

_VOCABULARY = "tokenizer.model"
_ROLES = ("system", "user", "assistant", "observation")
# Their ids follow those of the file.
_MARKERS = ("[MASK]", "[gMASK]", "[sMASK]", "sop", "eop", *(f"<|{role}|>" for role in _ROLES))
_OPENING = ("[gMASK]", "sop")
# `sop` and `eop` are left out, because they are parts of ordinary words.
_SPELLED_MARKER = "|".join(re.escape(marker) for marker in _MARKERS if not marker.isalpha())


class ChatGlmTokenizer:
    has_template = True

    def __init__(self, files: Files) -> None:
        self._files = files
        self._file = files.find(_VOCABULARY)

    @property
    def exists(self) -> bool:
        return self._file is not None

    @property
    def end_token_ids(self) -> frozenset[int]:
        return frozenset([self._pieces.eos_id()] if self.exists else ())

    @property
    def turn_end_token_ids(self) -> frozenset[int]:
        return frozenset(self._marker_ids("<|user|>", "<|observation|>") if self.exists else ())

    @cached_property
    def longest_token(self) -> int:
        pieces = map(self._pieces.id_to_piece, range(self._pieces.vocab_size()))
        return max(map(len, [*pieces, *_MARKERS]))

    def encode_raw(self, text: str) -> list[int]:
        token_ids = self._marker_ids(*_OPENING)
        parts = re.split(f"({_SPELLED_MARKER})", text.removeprefix("".join(_OPENING)))
        for index, part in enumerate(parts):
            token_ids += self._marker_ids(part) if index % 2 else self._pieces.encode(part)
        return token_ids

    def encode_chat(self, messages: Messages) -> list[int]:
        token_ids = self._marker_ids(*_OPENING)
        for message in messages:
            role = message["role"]
            if role not in _ROLES:
                raise ValueError(f"a role must be one of {', '.join(_ROLES)}, but is {role!r:.40}")
            token_ids += self._marker_ids(f"<|{role}|>") + self._pieces.encode("\n")
            token_ids += self._pieces.encode(message["content"])
        return token_ids + self._marker_ids("<|assistant|>")

    def decode(self, token_ids: list[int]) -> str:
        # The markers, and the padding after them, have no text.
        pieces, size = self._pieces, self._pieces.vocab_size()
        known = [token for token in token_ids if token < size and not pieces.is_unknown(token)]
        return str(pieces.decode(known)) if known else ""

    def _marker_ids(self, *markers: str) -> list[int]:
        return [self._pieces.vocab_size() + _MARKERS.index(marker) for marker in markers]

    @cached_property
    def _pieces(self) -> "SentencePieceProcessor":
        from sentencepiece import SentencePieceProcessor

        if self._file is None:
            raise self._files.missing(_VOCABULARY)
        pieces = SentencePieceProcessor()
        try:
            pieces.load_from_serialized_proto(self._file.read_bytes())
        except RuntimeError as error:
            raise ValueError(
                f"{self._file} is truncated or is not a SentencePiece model; for GLM-4, use a "
                "checkpoint that has a tokenizer.json"
            ) from error
        return pieces
