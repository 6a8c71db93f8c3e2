"""Text to tokens and back, within limits that bound the work."""

from collections.abc import Sequence

from . import _messages
from ._chatglm_tokenizer import ChatGlmTokenizer
from ._files import Files
from ._settings import Settings
from ._standard_tokenizer import StandardTokenizer
from ._text_stream import TextStream
from ._tokenizer_settings import TokenizerSettings

# Of a prompt, in characters. Real text has about four to a token.
_CHARACTERS_PER_TOKEN = 16
_ALWAYS_ALLOWED = 1 << 20
NEVER_EXCEEDED = 1 << 24

_PIECE = 1 << 15
# More than the tokens that cutting a text in two can add.
_TOKENS_PER_CUT = 64


class Tokenizer:
    def __init__(self, files: Files, config: Settings, context: int) -> None:
        family = config.get("model_type")
        self._format: StandardTokenizer | ChatGlmTokenizer
        if family == "chatglm" and not files.find("tokenizer.json", likely=False):
            self._format = ChatGlmTokenizer(files)
        else:
            self._format = StandardTokenizer(files, TokenizerSettings(files, config))
        self.exists = self._format.exists
        self.has_template = self._format.has_template
        # GLM opens an answer with a line for a tool's name, which is otherwise empty.
        self._pads_answers = family in ("chatglm", "glm", "glm4")
        self._context = context
        wanted = max(_CHARACTERS_PER_TOKEN * context, _ALWAYS_ALLOWED)
        self._most_characters = min(wanted, NEVER_EXCEEDED)

    @property
    def end_token_ids(self) -> frozenset[int]:
        return self._format.end_token_ids if self.exists else frozenset()

    @property
    def special_tokens(self) -> dict[int, str]:
        return self._format.special_tokens

    def encode(self, name: str, text: str, *, enclose: bool = True, fit: bool = True) -> list[int]:
        """Special tokens may be spelled out. With `fit`, what is far too long is refused early."""
        self._check(name, text, fit)
        return self._format.encode(text, enclose)

    def encode_turn(self, name: str, text: str, system: str | None) -> list[int]:
        self._check(name, text, fit=False)
        return self.encode_chat(name, _messages.single_turn(text, system))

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
        chat = _messages.checked(messages, tools, arguments, self._most_characters)
        self.require_template()
        return self._format.encode_chat(
            chat, self._most_characters, lambda text: self._check(name, text, fit)
        )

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

    def _check(self, name: str, text: str, fit: bool) -> None:
        if len(text) > self._most_characters:
            raise ValueError(
                f"the {name} of {len(text)} characters is too long: with the model's context of "
                f"{self._context} tokens it may have {self._most_characters}"
            )
        _messages.check_unicode(name, text)
        # Tokenising takes a hundred times the text's memory, and does not notice Ctrl-C.
        if not fit or len(text) <= max(_PIECE, self._context // 4):
            return
        least = 0
        for start in range(0, len(text), _PIECE):
            least += len(self._format.encode(text[start : start + _PIECE], False)) - _TOKENS_PER_CUT
            if least > self._context:
                raise ValueError(
                    f"the {name} of {len(text)} characters does not fit in the model's context of "
                    f"{self._context} tokens"
                )
