"""Text to tokens and back."""

from collections.abc import Sequence

from ._chatglm_tokenizer import ChatGlmTokenizer
from ._files import CONFIG, Files
from ._json_tokenizer import JsonTokenizer
from ._messages import Messages
from ._settings import Settings

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


def _check_unicode(name: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"the {name} is not valid Unicode at index {error.start}") from error


class Tokenizer:
    """Fetches its files at once, so that they are there offline, and reads them on first use."""

    def __init__(self, files: Files) -> None:
        self._format: JsonTokenizer | ChatGlmTokenizer = JsonTokenizer(files)
        family = Settings.read(files.find(CONFIG)).get("model_type")
        if not self.exists and family == "chatglm":
            self._format = ChatGlmTokenizer(files)
        # GLM opens an answer with a line for a tool's name, which is otherwise empty.
        self.pads_answers = family in ("chatglm", "glm", "glm4")

    @property
    def exists(self) -> bool:
        return self._format.exists

    @property
    def has_template(self) -> bool:
        return self._format.has_template

    @property
    def end_token_ids(self) -> frozenset[int]:
        """The tokenizer's end of text, if it has one."""
        return self._format.end_token_ids

    @property
    def turn_end_token_ids(self) -> frozenset[int]:
        """What ends an answer in a built-in chat format, which no config lists."""
        return self._format.turn_end_token_ids

    def encode(self, text: str, *, raw: bool, context: int, name: str = "prompt") -> list[int]:
        """Unless `raw`, the text is a user's turn in the chat template, if there is one."""
        _check_unicode(name, text)
        self._check_length(name, len(text), context)
        if not raw and self.has_template:
            return self._format.encode_chat([{"role": "user", "content": text}])
        return self._format.encode_raw(text)

    def encode_chat(self, messages: Messages, *, context: int) -> list[int]:
        """The conversation, up to where the next answer starts. Each content stays text."""
        for message in messages:
            _check_unicode(f"{message['role']} message", message["content"])
        length = sum(len(message["content"]) for message in messages)
        self._check_length("conversation", length, context)
        return self._format.encode_chat(messages)

    def decode(self, token_ids: list[int]) -> str:
        return self._format.decode(token_ids)

    def _check_length(self, name: str, length: int, context: int) -> None:
        # Tokenising takes far more memory than the text, so the hopeless is refused unread.
        if length > context and length > context * self._format.longest_token:
            raise ValueError(
                f"the {name} of {length} characters does not fit in the model's context of "
                f"{context} tokens"
            )


class TextStream:
    """Turns tokens into text as they come, and holds back a character until it is whole."""

    def __init__(self, tokenizer: Tokenizer, preceding: Sequence[int] = ()) -> None:
        """The text continues that of `preceding`, so its first word keeps its space."""
        self._tokenizer = tokenizer
        # A token's text can depend on what precedes it, so the latest piece is decoded again.
        self._shown = list(preceding)
        self._held: list[int] = []

    def push(self, token_id: int) -> str:
        self._held.append(token_id)
        piece = self.held_text()
        if not piece or piece.endswith(_UNFINISHED):
            return ""
        self._shown, self._held = self._held, []
        return piece

    def held_text(self) -> str:
        decode = self._tokenizer.decode
        shown, whole = decode(self._shown), decode(self._shown + self._held)
        if not self._shown and self._tokenizer.pads_answers:
            return whole.lstrip()
        # Byte fallback blanks a whole run of bytes when its end is invalid.
        return whole[len(shown) :] if whole.startswith(shown) else decode(self._held)
