"""Text to tokens and back, within limits that bound the work."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from .._files.settings import Settings
from .._files.source import Files
from .chatglm_tokenizer import ChatGlmTokenizer
from .limits import TextLimits
from .messages import Chat, checked, single_turn
from .standard_tokenizer import StandardTokenizer
from .stream import Detokenizer, TextStream
from .tokenizer_settings import TokenizerSettings

_Format = StandardTokenizer | ChatGlmTokenizer


class Tokenizer:
    """Fetches its files at once, so that they are there offline. A faulty one matters on use."""

    def __init__(self, find_format: Callable[[], _Format], config: Settings, context: int) -> None:
        self._find_format, self._context = find_format, context
        # GLM opens an answer with a line for a tool's name, which is otherwise empty.
        self._pads_answers = config.get("model_type") in ("chatglm", "glm", "glm4")
        with suppress(ValueError):
            _ = self._format

    @classmethod
    def of_files(cls, files: Files, config: Settings, context: int) -> "Tokenizer":
        def find_format() -> _Format:
            is_chatglm = config.get("model_type") == "chatglm"
            if is_chatglm and not files.find("tokenizer.json", likely=False):
                return ChatGlmTokenizer.of_files(files)
            return StandardTokenizer.of_files(files, TokenizerSettings(files, config))

        return cls(find_format, config, context)

    @cached_property
    def _format(self) -> _Format:
        return self._find_format()

    @property
    def exists(self) -> bool:
        return self._format.exists

    @property
    def has_template(self) -> bool:
        return self._format.has_template

    @property
    def end_token_ids(self) -> frozenset[int]:
        return self._format.end_token_ids if self.exists else frozenset()

    @property
    def special_tokens(self) -> dict[int, str]:
        return self._format.special_tokens

    @cached_property
    def anchor(self) -> list[int]:
        """A token after which no other loses an opening space."""
        return self.encode("text", "a", enclose=False)[-1:]

    @property
    def detokenizer(self) -> Detokenizer:
        return self._format

    def encode(self, name: str, text: str, *, enclose: bool = True, fit: bool = True) -> list[int]:
        """Special tokens may be spelled out. With `fit`, it is meant for the context."""
        limits = TextLimits(name, self._context, fit)
        limits.check(text, text, lambda piece: self._format.encode(piece, False))
        return self._format.encode(text, enclose)

    def encode_turn(self, name: str, text: str, system: str | None) -> list[int]:
        TextLimits(name, self._context, True).check_characters(text)
        return self.encode_chat(name, single_turn(text, system))

    def encode_chat(
        self,
        name: str,
        messages: object,
        tools: object = None,
        arguments: object = None,
        *,
        fit: bool = True,
    ) -> list[int]:
        """The conversation, up to where the next answer starts. All of it stays text."""
        return self.encode_checked(name, self.checked_chat(name, messages, tools, arguments), fit)

    def checked_chat(self, name: str, messages: object, tools: object, arguments: object) -> Chat:
        chat = checked(messages, tools, arguments, TextLimits(name, self._context, True).characters)
        self.require_template()
        return chat

    def encode_checked(self, name: str, chat: Chat, fit: bool) -> list[int]:
        return self._format.encode_chat(chat, TextLimits(name, self._context, fit))

    def template_source(self, has_tools: bool) -> str | None:
        """None if the format is built in."""
        return self._format.template_source(has_tools)

    def require_template(self) -> None:
        if not self.has_template:
            raise ValueError("the model has no chat template, so it can only continue a text")

    def require_system_prompt(self) -> None:
        if self.encode_turn("prompt", "?", "a") == self.encode_turn("prompt", "?", "b"):
            raise ValueError("the model's chat template leaves out the system prompt")

    def decode(self, token_ids: list[int], skip_special: bool) -> str:
        return self._format.decode(token_ids, skip_special)

    def stream(self, preceding: Sequence[int] = ()) -> TextStream:
        """For an answer, or for what continues `preceding`."""
        return TextStream(self._format, preceding, strips=self._pads_answers and not preceding)
