"""Builds the tokenizer that a file's vocabulary was taken from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from .._text.merges import merges_of
from .container import Container
from .header import Strings
from .metadata import Metadata
from .splitting import SPLITTINGS, Splitting

_SPACE = "▁"
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)
_ROLES = {
    **{"bos": "bos", "eos": "eos", "eot": "eot", "eom": "eom", "unknown": "unk"},
    **{"seperator": "sep", "padding": "pad", "mask": "mask"},  # GGUF spells it so.
}
# A file has room for only some of a model's end tokens.
_ENDS = (
    *("<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>"),
    *("<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>"),
    *("<\uff5cend▁of▁sentence\uff5c>", "<|observation|>"),
)


class Words:
    """What a file says of its vocabulary. What is not supported is refused at once."""

    def __init__(self, file: Container, rows: int) -> None:
        self.keys = keys = Metadata(file.origin, file.keys, "tokenizer.ggml")
        self.architecture = file.keys["general.architecture"]
        self.model = keys.choice("model", "none", "no_vocab", "gpt2", "llama", "gemma4")
        self.exists = self.model not in ("none", "no_vocab")
        self.splitting = Splitting((), adds_start=True)
        if not self.exists:
            return
        if self.model == "gpt2":
            if keys.get("pre") is None:
                raise NotImplementedError(f"{keys.origin}.pre is missing; convert the model again")
            name = keys.choice("pre", *SPLITTINGS)
            # The converter takes Granite 3's for Refact's, but it does not split off digits.
            is_granite = name == "refact" and self.architecture.startswith("granite")
            self.splitting = SPLITTINGS["gpt-2" if is_granite else name]
        for key in ("remove_extra_whitespaces", "normalizer.lowercase", "normalizer.strip_accents"):
            keys.choice(key, False)
        if (count := len(self.strings("tokens"))) > rows:
            raise ValueError(
                f"{keys.origin}.tokens may hold the {rows} tokens of the embedding, but has {count}"
            )

    def strings(self, key: str) -> Strings:
        if not isinstance(strings := self.keys.values.get(key), Strings):
            raise ValueError(f"{self.keys.origin}.{key} must be strings, but is {strings!r:.40}")
        return strings

    def of_each_token(self, key: str, default: int) -> NDArray[Any]:
        count = len(self.strings("tokens"))
        values = self.keys.values.get(key, np.full(count, default))
        if not isinstance(values, np.ndarray) or len(values) != count or values.dtype == bool:
            raise ValueError(
                f"{self.keys.origin}.{key} must be {count} numbers, but is {values!r:.40}"
            )
        return values


class FileVocabulary:
    def __init__(self, words: Words) -> None:
        self._words, self._keys = words, words.keys
        tokens, types = words.strings("tokens").tolist(), words.of_each_token("token_type", _NORMAL)
        for empty in np.flatnonzero(words.strings("tokens").lengths() == 0).tolist():
            tokens[empty] = f"[EMPTY_{empty}]"  # As llama.cpp tells them apart.
        named = {
            f"{role}_token": token_id
            for key, role in _ROLES.items()
            if (token_id := self._token_id(key, len(tokens))) is not None
        }
        self.named = {role: tokens[token_id] for role, token_id in named.items()}
        # The padding at the end has no text.
        del tokens[max([*np.flatnonzero(types != _UNUSED)[-1:], *named.values(), -1]) + 1 :]
        self.backend = Tokenizer(self._model(tokens, types))
        if words.model == "gpt2":
            self._cut_into_bytes()
        else:
            self._mark_spaces()
        self._add_tokens(tokens, types, set(named.values()))
        added = self.backend.get_added_tokens_decoder()
        self.markers = {token_id: token for token_id, token in added.items() if token.special}
        ends = {named[role] for role in ("eos_token", "eot_token", "eom_token") if role in named}
        self.end_token_ids = frozenset(ends | _ends({t.content: i for i, t in added.items()}))
        self._enclose(named)

    def chat_markers(self, template: str) -> dict[int, AddedToken]:
        return self.markers

    def _token_id(self, role: str, count: int) -> int | None:
        """As in llama.cpp, one outside the vocabulary stands for none."""
        usual = {"unknown": 0, "bos": 1, "eos": 2} if self._words.model == "llama" else {}
        ids = self._keys.integers(f"{role}_token_id") or [usual.get(role, -1)]
        return ids[0] if 0 <= ids[0] < count else None

    def _model(self, tokens: list[str], types: NDArray[Any]) -> models.BPE:
        words, ids = self._words, dict(zip(tokens, range(len(tokens)), strict=True))
        if len(ids) < len(tokens):
            repeated = next(token for i, token in enumerate(tokens) if ids[token] != i)
            raise ValueError(f"{self._keys.origin}.tokens holds {repeated!r:.40} twice")
        if words.model == "llama":
            ranked = np.argsort(-words.of_each_token("scores", 0), kind="stable")
            pieces = [tokens[i] for i in ranked[types[ranked] == _NORMAL].tolist()]
            merges = merges_of(f"{self._keys.origin}.tokens", pieces)
        else:
            listed, sizes = words.strings("merges"), words.strings("tokens").lengths()[: len(ids)]
            if listed.lengths().max(initial=0) > sizes.max(initial=0) + 1:  # The library panics.
                raise ValueError(f"{self._keys.origin}.merges make a word longer than any token")
            merges = listed.pairs(tokens)
        options: dict[str, Any] = {"ignore_merges": words.splitting.takes_words}
        if words.model != "gpt2":
            options = {"byte_fallback": True, "fuse_unk": True}
            options |= {"unk_token": self.named["unk_token"]} if "unk_token" in self.named else {}
        try:
            return models.BPE(ids, merges, **options)
        except Exception as error:  # The library raises nothing more specific.
            raise ValueError(f"{self._keys.origin}.merges do not fit the tokens: {error}") from None

    def _cut_into_bytes(self) -> None:
        backend, splitting = self.backend, self._words.splitting
        if self._keys.flag("normalizer.nfc", splitting.composes):
            backend.normalizer = normalizers.NFC()
        splits = [pre_tokenizers.Split(Regex(each), "isolated") for each in splitting.patterns]
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
        backend.decoder = decoders.ByteLevel()

    def _mark_spaces(self) -> None:
        backend, keys = self.backend, self._keys
        scheme = keys.choice("metaspace.prepend_scheme", None, "always", "first", "never")
        prefixed = keys.flag("add_space_prefix", self._words.model == "llama") and scheme != "never"
        if prefixed and scheme:
            backend.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, scheme, split=False)
        else:
            prefix = [normalizers.Prepend(_SPACE)] * prefixed
            backend.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", _SPACE)])
        joining = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
        backend.decoder = decoders.Sequence(joining + [decoders.Strip(" ", left=1)] * prefixed)

    def _add_tokens(self, tokens: list[str], types: NDArray[Any], named: set[int]) -> None:
        words, added = self._words, []
        # Phi-3's take the white space after them, which a file cannot say.
        strips = (words.architecture, words.model) == ("phi3", "llama")
        listed = np.flatnonzero(np.isin(types, (_UNKNOWN, _CONTROL, _USER_DEFINED))).tolist()
        # Some converters leave the tokens that end a turn as ordinary ones.
        ends = {each for each in map(self.backend.token_to_id, _ENDS) if each is not None}
        for token_id in sorted({*listed, *named, *ends}):
            token = tokens[token_id]
            # The converter has demoted those of Gemma 4 that llama.cpp's parser must see.
            special = types[token_id] != _USER_DEFINED or words.model == "gemma4"
            rstrip = strips and token not in ("<unk>", "<s>", "<|endoftext|>")
            flags = {"special": bool(special) or token_id in named, "rstrip": rstrip}
            added.append(AddedToken(token, normalized=False, **flags))
        self.backend.add_tokens(added)

    def _enclose(self, named: dict[str, int]) -> None:
        usual = {"bos_token": self._words.splitting.adds_start, "eos_token": False}
        wanted = {
            role: named[role]
            for role, default in usual.items()
            if self._keys.flag(f"add_{role}", default) and role in named
        }
        if self._words.model == "gemma4" and "bos_token" in named:  # Early files deny it.
            wanted["bos_token"] = named["bos_token"]
        self.backend.post_processor = processors.TemplateProcessing(
            single=[part for part in ("bos_token", "$A", "eos_token") if part in (*wanted, "$A")],
            special_tokens=list(wanted.items()),
        )


def _ends(added: dict[str, int]) -> set[int]:
    ends = added.keys() & _ENDS
    if "<|return|>" in ends:  # In gpt-oss, an answer has several messages.
        ends.discard("<|end|>")
    if "<|observation|>" in ends:  # GLM's ends where another turn starts.
        ends |= added.keys() & {"<|user|>"}
    return {added[token] for token in ends}
