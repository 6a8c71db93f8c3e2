"""A tokenizer and a chat template that a checkpoint describes in its files."""

import itertools
import json
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from tokenizers import AddedToken, Tokenizer

from .._files.source import Files
from .chat_template import ChatTemplate
from .limits import TextLimits
from .markers import Markers, ids_of
from .messages import Chat
from .stream import fallback_byte
from .tokenizer_settings import TokenizerSettings
from .vocabulary import SOURCES, Vocabulary, find_sources

# A vocabulary of bytes writes the printable ones as themselves, and numbers the others from 256.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | dict(
    zip(map(chr, itertools.count(256)), sorted({*range(256)} - {*_PRINTABLE}), strict=False)
)


class BuiltVocabulary(Protocol):
    backend: Tokenizer
    # Such as `bos_token`.
    named: dict[str, str]
    end_token_ids: frozenset[int]
    markers: dict[int, AddedToken]

    def chat_markers(self, template: str) -> dict[int, AddedToken]: ...


class StandardTokenizer:
    def __init__(
        self, exists: bool, build: Callable[[], BuiltVocabulary], template: ChatTemplate
    ) -> None:
        """`build` is called on first use. Unless a vocabulary `exists`, it raises."""
        self.exists, self._build, self._template = exists, build, template
        self._guards: dict[str, tuple[Markers, Callable[[str], str]]] = {}
        self.has_template = template.exists

    @classmethod
    def of_files(cls, files: Files, settings: TokenizerSettings) -> "StandardTokenizer":
        """Fetches them at once, so that they are there offline."""
        sources = find_sources(files, settings)

        def build() -> Vocabulary:
            if not sources:
                raise files.missing(SOURCES)
            return Vocabulary(sources, settings)

        return cls(bool(sources), build, ChatTemplate.of_files(files, settings.config))

    @property
    def end_token_ids(self) -> frozenset[int]:
        return self._vocabulary.end_token_ids

    @cached_property
    def special_tokens(self) -> dict[int, str]:
        markers = self._vocabulary.markers.items()
        return {token_id: token.content for token_id, token in markers if token.special}

    def encode(self, text: str, enclose: bool) -> list[int]:
        return ids_of(self._vocabulary.backend, text, enclose)

    def template_source(self, has_tools: bool) -> str:
        return self._template.source(has_tools)

    def encode_chat(self, chat: Chat, limits: TextLimits) -> list[int]:
        source = self._template.source(chat.tools is not None)
        if source not in self._guards:
            markers = Markers(self._vocabulary.backend, self._vocabulary.chat_markers(source))
            self._guards[source] = markers, markers.disarmer(source)
        markers, disarm = self._guards[source]

        def render(version: Chat) -> str:
            # Hiding lengthens a text; it is held to its limit once that is undone.
            return self._template.render(version, self._vocabulary.named, 2 * limits.characters)

        rendered = render(hidden := chat.rewritten(markers.hide))
        limits.check(markers.reveal(rendered), rendered, markers.encode)
        if (disarmed := hidden.rewritten(disarm)) != hidden and (
            forged := markers.count(rendered) - markers.count(render(disarmed))
        ):
            raise ValueError(
                f"the model's chat template would turn a text in the {limits.name} into the "
                f"special token {next(iter(forged))}"
            )
        return markers.encode(rendered)

    def decode(self, token_ids: list[int], skip_special: bool) -> str:
        return str(self._vocabulary.backend.decode(token_ids, skip_special_tokens=skip_special))

    def token_bytes(self, token_id: int) -> bytes | None:
        piece = self._vocabulary.backend.id_to_token(token_id)
        if piece is None or token_id in self.special_tokens:
            return b""
        if "ByteLevel" in self._decoding_steps:
            spelled = all(character in _BYTES for character in piece)
            return bytes(map(_BYTES.__getitem__, piece)) if spelled else str(piece).encode()
        return fallback_byte(piece) if "ByteFallback" in self._decoding_steps else None

    @cached_property
    def _decoding_steps(self) -> set[str]:
        decoder = self._vocabulary.backend.decoder
        described = {} if decoder is None else json.loads(decoder.__getstate__())
        return {step.get("type") for step in described.get("decoders", [described])}

    @cached_property
    def _vocabulary(self) -> BuiltVocabulary:
        return self._build()
