"""Text to tokens and back."""

import copy
import re
import secrets
from functools import cached_property
from pathlib import Path

import tokenizers

from ._files import Files
from ._settings import Settings

_VOCABULARY = "tokenizer.json"
_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    """Fetches its files at once, so that they are there offline, and reads them on first use."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._vocabulary_file = files.find(_VOCABULARY)
        self._config_file = files.find("tokenizer_config.json")
        self._special_tokens_file = files.find("special_tokens_map.json")
        self._template_file = files.find("chat_template.jinja")

    @property
    def exists(self) -> bool:
        return self._vocabulary_file is not None

    def encode(self, text: str, *, raw: bool, context: int) -> list[int]:
        """Unless `raw`, the text is a user's turn in the chat template, if there is one."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"the prompt is not valid Unicode at index {error.start}") from error
        # Tokenising takes far more memory than the text, so the hopeless is refused unread.
        if len(text) > context and len(text) > context * self._longest_token:
            raise ValueError(
                f"a prompt of {len(text)} characters does not fit in the model's context of "
                f"{context} tokens"
            )
        if raw or self._template is None:
            return list(self._backend.encode(text).ids)
        return self._encode_turn(self._template, text)

    def decode(self, token_ids: list[int]) -> str:
        return str(self._backend.decode(token_ids, skip_special_tokens=True))

    def _encode_turn(self, template: str, text: str) -> list[int]:
        if not any(marker in text for marker in self._markers):
            rendered = self._render(template, text)
            return list(self._backend.encode(rendered, add_special_tokens=False).ids)

        # The user's words stay text: only the template's own markers become special tokens.
        stand_in = secrets.token_hex()
        pattern = "|".join(map(re.escape, sorted(self._markers, key=len, reverse=True)))
        hidden = re.sub(pattern, lambda found: f"{stand_in}{self._markers[found[0]]};", text)
        spellings = {f"{token};": marker for marker, token in self._markers.items()}
        token_ids: list[int] = []
        for part in re.split(f"({pattern})", self._render(template, hidden)):
            if part in self._markers:
                token_ids.append(self._markers[part])
            else:
                words = re.sub(rf"{stand_in}(\d+;)", lambda found: spellings[found[1]], part)
                token_ids += self._literal_backend.encode(words, add_special_tokens=False).ids
        return token_ids

    def _render(self, template: str, text: str) -> str:
        from ._chat_template import render

        named = Settings.read(self._special_tokens_file).values | self._config.values
        special_tokens = {
            key: value.get("content", "") if isinstance(value, dict) else value
            for key, value in named.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        return render(template, [{"role": "user", "content": text}], special_tokens)

    @cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        if self._vocabulary_file is None:
            raise self._files.missing(_VOCABULARY)
        try:
            backend = tokenizers.Tokenizer.from_str(_read_text(self._vocabulary_file))
        except Exception as error:  # The library raises nothing more specific.
            raise ValueError(f"{self._vocabulary_file} is not a tokenizer: {error}") from error
        backend.no_truncation()
        backend.no_padding()
        return backend

    @cached_property
    def _literal_backend(self) -> tokenizers.Tokenizer:
        backend = copy.deepcopy(self._backend)
        backend.encode_special_tokens = True
        return backend

    @cached_property
    def _markers(self) -> dict[str, int]:
        added = self._backend.get_added_tokens_decoder()
        return {token.content: token_id for token_id, token in added.items() if token.special}

    @cached_property
    def _longest_token(self) -> int:
        return max(map(len, self._backend.get_vocab()))

    @cached_property
    def _config(self) -> Settings:
        return Settings.read(self._config_file)

    @cached_property
    def _template(self) -> str | None:
        if self._template_file is not None:
            return _read_text(self._template_file)
        template = self._config.get("chat_template")
        if template is None or isinstance(template, str):
            return template
        for named in template if isinstance(template, list) else ():
            if isinstance(named, dict) and named.get("name") == "default":
                return str(named.get("template"))
        raise ValueError(f"{self._config.origin}: chat_template has no default template")


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from error


class TextStream:
    """Turns tokens into text as they come, and holds back a character until it is whole."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # A token's text can depend on what precedes it, so the latest piece is decoded again.
        self._shown: list[int] = []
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
        # Byte fallback blanks a whole run of bytes when its end is invalid.
        return whole[len(shown) :] if whole.startswith(shown) else decode(self._held)
