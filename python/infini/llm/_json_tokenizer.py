"""A `tokenizer.json`, with the chat template that comes beside it."""

import copy
import re
import secrets
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import tokenizers

from ._files import Files
from ._messages import Messages
from ._settings import Settings

_VOCABULARY = "tokenizer.json"


class JsonTokenizer:
    turn_end_token_ids: frozenset[int] = frozenset()

    def __init__(self, files: Files) -> None:
        self._files = files
        self._vocabulary_file = files.find(_VOCABULARY)
        self._config_file = files.find("tokenizer_config.json")
        self._special_tokens_file = files.find("special_tokens_map.json")
        self._template_file = files.find("chat_template.jinja")

    @property
    def exists(self) -> bool:
        return self._vocabulary_file is not None

    @property
    def has_template(self) -> bool:
        return self._template is not None

    @property
    def end_token_ids(self) -> frozenset[int]:
        """The id of `eos_token`, if there is one."""
        name = self._named_tokens.get("eos_token") if self.exists else None
        token_id = self._backend.token_to_id(name) if name else None
        return frozenset(() if token_id is None else [token_id])

    def encode_raw(self, text: str) -> list[int]:
        return list(self._backend.encode(text).ids)

    def encode_chat(self, messages: Messages) -> list[int]:
        probe = str(secrets.randbits(64))
        if probe not in self._render([*messages[:-1], {"role": "user", "content": probe}]):
            raise ValueError(
                f"the chat template of model {self._files.name} leaves out the user's message; "
                "use raw mode to do without it"
            )
        added = self._backend.get_added_tokens_decoder().values()
        markers = [token.content for token in added if token.special]
        if not any(marker in message["content"] for message in messages for marker in markers):
            rendered = self._render(messages)
            return list(self._backend.encode(rendered, add_special_tokens=False).ids)

        # The second swap restores the user's words, and renames only the template's own markers.
        renamed = self._renamed
        return renamed.encode(renamed.swap(self._render(messages, renamed.swap)))

    def decode(self, token_ids: list[int]) -> str:
        return str(self._backend.decode(token_ids, skip_special_tokens=True))

    def _render(self, messages: Messages, rewrite: Callable[[str], str] = str) -> str:
        from ._chat_template import render

        if self._template is None:
            raise ValueError(f"model {self._files.name} has no chat template")
        rewritten = [{**message, "content": rewrite(message["content"])} for message in messages]
        return render(self._template, rewritten, self._named_tokens)

    @cached_property
    def _named_tokens(self) -> dict[str, str]:
        named = Settings.read(self._special_tokens_file).values | self._config.values
        return {
            key: str(value.get("content", "")) if isinstance(value, dict) else value
            for key, value in named.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }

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
    def _renamed(self) -> "_RenamedTokenizer":
        return _RenamedTokenizer(self._backend)

    @cached_property
    def longest_token(self) -> int:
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


class _RenamedTokenizer:
    """Knows special tokens only by unguessable stand-ins, so their spellings are ordinary text."""

    def __init__(self, original: tokenizers.Tokenizer) -> None:
        self._backend = copy.deepcopy(original)
        self._backend.encode_special_tokens = True
        added = original.get_added_tokens_decoder()
        markers = {token_id: token for token_id, token in added.items() if token.special}
        stand_ins = {token_id: f"<{secrets.token_hex(16)}>" for token_id in markers}
        self._backend.add_tokens(
            [
                tokenizers.AddedToken(
                    stand_ins[token_id],
                    single_word=token.single_word,
                    lstrip=token.lstrip,
                    rstrip=token.rstrip,
                    normalized=token.normalized,
                )
                for token_id, token in markers.items()
            ]
        )
        self._original_ids = {
            self._backend.token_to_id(name): token_id for token_id, name in stand_ins.items()
        }
        self._swaps = {markers[token_id].content: name for token_id, name in stand_ins.items()}
        self._swaps |= {name: marker for marker, name in self._swaps.items()}
        self._pattern = "|".join(map(re.escape, sorted(self._swaps, key=len, reverse=True)))

    def swap(self, text: str) -> str:
        """Turns special tokens into their stand-ins, and stand-ins back."""
        return re.sub(self._pattern, lambda found: self._swaps[found[0]], text)

    def encode(self, text: str) -> list[int]:
        token_ids = self._backend.encode(text, add_special_tokens=False).ids
        return [self._original_ids.get(token_id, token_id) for token_id in token_ids]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from error
