"""ChatGLM3's SentencePiece vocabulary and chat format, which its checkpoint defines in code."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from .._files.source import Files
from .limits import TextLimits
from .messages import Chat
from .stream import fallback_byte

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

_VOCABULARY = "tokenizer.model"
_ROLES = ("system", "user", "assistant", "observation")
# Their ids follow those of the file.
_MARKERS = ("[MASK]", "[gMASK]", "[sMASK]", "sop", "eop", *(f"<|{role}|>" for role in _ROLES))
_ANSWERS = "add_generation_prompt"
_OPENING = ("[gMASK]", "sop")
# `sop` and `eop` are left out, because they are parts of ordinary words.
_SPELLED_MARKER = "|".join(re.escape(marker) for marker in _MARKERS if not marker.isalpha())


class ChatGlmTokenizer:
    has_template = True

    def __init__(self, origin: str, exists: bool, read: Callable[[], bytes]) -> None:
        """`read` gives SentencePiece's file. Unless that `exists`, it raises."""
        self._origin, self.exists, self._read = origin, exists, read

    @classmethod
    def of_files(cls, files: Files) -> "ChatGlmTokenizer":
        path = files.find(_VOCABULARY)

        def read() -> bytes:
            if path is None:
                raise files.missing(_VOCABULARY)
            return path.read_bytes()

        return cls(str(path), path is not None, read)

    @property
    def end_token_ids(self) -> frozenset[int]:
        """An answer also ends where another turn starts."""
        return frozenset([self._pieces.eos_id(), *self._marker_ids("<|user|>", "<|observation|>")])

    @cached_property
    def special_tokens(self) -> dict[int, str]:
        pieces = self._pieces
        own = {
            i: pieces.id_to_piece(i) for i in (pieces.unk_id(), pieces.bos_id(), pieces.eos_id())
        }
        return own | dict(zip(self._marker_ids(*_MARKERS), _MARKERS, strict=True))

    def encode(self, text: str, enclose: bool) -> list[int]:
        opening = "".join(_OPENING)
        token_ids = self._marker_ids(*_OPENING) if enclose or text.startswith(opening) else []
        for index, part in enumerate(re.split(f"({_SPELLED_MARKER})", text.removeprefix(opening))):
            token_ids += self._marker_ids(part) if index % 2 else self._pieces.encode(part)
        return token_ids

    def template_source(self, has_tools: bool) -> None:
        return None

    def encode_chat(self, chat: Chat, limits: TextLimits) -> list[int]:
        if chat.arguments.get("continue_final_message") or not chat.arguments.get(_ANSWERS, True):
            raise NotImplementedError("ChatGLM3's chat format always starts a new answer")
        messages = chat.joined_messages()
        contents = [message.get("content", "") for message in messages]
        if others := [content for content in contents if not isinstance(content, str)]:
            raise TypeError(f"ChatGLM3's messages must hold text, but one holds {others[0]!r:.40}")
        for index, message in enumerate(messages):
            if "tools" in message:
                contents[index] += "\n" + json.dumps(message["tools"], indent=4, ensure_ascii=False)
        limits.check(text := "".join(contents), text, self._pieces.encode)
        token_ids = self._marker_ids(*_OPENING)
        for message, content in zip(messages, contents, strict=True):
            role = message["role"]
            if role not in _ROLES:
                raise ValueError(f"a role must be one of {', '.join(_ROLES)}, but is {role!r:.40}")
            token_ids += self._marker_ids(f"<|{role}|>")
            token_ids += self._pieces.encode(f"{message.get('metadata', '')}\n")
            token_ids += self._pieces.encode(content)
        return token_ids + self._marker_ids("<|assistant|>")

    def decode(self, token_ids: list[int], skip_special: bool) -> str:
        special, size = self.special_tokens, self._pieces.vocab_size()
        # The padding after the markers has no text.
        kept = [i for i in token_ids if (not skip_special if i in special else i < size)]
        return "".join(
            "".join(special[i] for i in run) if is_special else self._pieces.decode(list(run))
            for is_special, run in groupby(kept, special.__contains__)
        )

    def token_bytes(self, token_id: int) -> bytes | None:
        if token_id in self.special_tokens or token_id >= self._pieces.vocab_size():
            return b""
        return fallback_byte(self._pieces.id_to_piece(token_id))

    def _marker_ids(self, *markers: str) -> list[int]:
        return [self._pieces.vocab_size() + _MARKERS.index(marker) for marker in markers]

    @cached_property
    def _pieces(self) -> "SentencePieceProcessor":
        from sentencepiece import SentencePieceProcessor

        pieces = SentencePieceProcessor()
        try:
            pieces.load_from_serialized_proto(self._read())
        except RuntimeError as error:
            raise ValueError(
                f"{self._origin} is truncated or is not a SentencePiece model; for GLM-4, use a "
                "checkpoint that has a tokenizer.json"
            ) from error
        return pieces
