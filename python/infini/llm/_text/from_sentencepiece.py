"""A SentencePiece `tokenizer.model`, converted as Transformers converts it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from .merges import merges_of
from .tokenizer_settings import TokenizerSettings

_SPACE = "▁"
_NORMAL, _CONTROL, _USER_DEFINED = 1, 3, 4
_UNIGRAM = 1


class Converted(NamedTuple):
    backend: Tokenizer
    # The special tokens that the file names.
    named: dict[str, str]
    # Added tokens are found before a text is normalised, whatever their flags say.
    matches_raw_text: bool


def convert(path: Path, settings: TokenizerSettings) -> Converted:
    proto = ModelProto()
    try:
        proto.ParseFromString(path.read_bytes())
        if not proto.pieces:
            raise DecodeError
    except DecodeError as error:
        raise ValueError(f"{path} is truncated or is not a SentencePiece model") from error
    ids = {each.piece: index for index, each in enumerate(proto.pieces)}
    whole_words = [each.piece for each in proto.pieces if each.type == _USER_DEFINED]
    if is_llama := settings.kind == "Llama":
        merges = merges_of(str(path), sorted(ids, key=ids.__getitem__))
        backend = Tokenizer(models.BPE(ids, merges, fuse_unk=True))
    else:
        # The config may give a spare piece another spelling.
        for index, token in settings.added_tokens(set()).items():
            if index < len(proto.pieces) and token.content not in ids:
                ids[token.content] = ids.pop(proto.pieces[index].piece)
                proto.pieces[index].piece = token.content
        backend = _by_own_rules(path, proto, ids, whole_words, settings.flag("legacy", True))
    if not settings.extra_tokens():  # A list in the config replaces the file's own.
        backend.add_tokens([AddedToken(word, normalized=False) for word in whole_words if is_llama])
        backend.add_special_tokens([each.piece for each in proto.pieces if each.type == _CONTROL])
    spec = proto.trainer_spec
    named = {
        f"{role}_token": getattr(spec, f"{role}_piece")
        for role in ("bos", "eos", "unk")
        if getattr(spec, f"{role}_id") >= 0
    }
    return Converted(backend, named, not is_llama and proto.normalizer_spec.add_dummy_prefix)


def _by_own_rules(
    path: Path, proto: Any, ids: dict[str, int], whole_words: list[str], legacy: bool
) -> Tokenizer:
    spec, rules = proto.trainer_spec, proto.normalizer_spec
    if spec.model_type == _UNIGRAM:
        scored = [(each.piece, each.score) for each in proto.pieces]
        backend = Tokenizer(models.Unigram(scored, spec.unk_id, spec.byte_fallback))
    else:
        scores = {each.piece: each.score for each in proto.pieces if each.type == _NORMAL}
        merges = merges_of(
            str(path), sorted(scores, key=lambda piece: (-scores[piece], ids[piece]))
        )
        options = {"byte_fallback": spec.byte_fallback, "ignore_merges": bool(whole_words)}
        backend = Tokenizer(
            models.BPE(ids, merges, unk_token=spec.unk_piece, fuse_unk=True, **options)
        )

    cleaning: list[Any] = []
    splits: list[Any] = []
    joining = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if rules.precompiled_charsmap:
        cleaning.append(normalizers.Precompiled(rules.precompiled_charsmap))
    if rules.remove_extra_whitespaces:
        cleaning.append(normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""))
    if rules.escape_whitespaces:
        cleaning.append(normalizers.Replace(" ", _SPACE))
    if rules.add_dummy_prefix:
        if legacy:  # The mark is added even to a text that starts with one.
            cleaning.append(normalizers.Replace(Regex(rf"\A{_SPACE}"), 2 * _SPACE))
        scheme = "always" if legacy else "first"
        splits.append(pre_tokenizers.Metaspace(_SPACE, prepend_scheme=scheme, split=False))
        joining.append(decoders.Strip(" ", left=1))
    if whole_words:
        pattern = "|".join(map(re.escape, sorted(whole_words, key=len, reverse=True)))
        splits.append(pre_tokenizers.Split(Regex(pattern), behavior="isolated"))
    backend.normalizer = normalizers.Sequence(cleaning)
    backend.pre_tokenizer = pre_tokenizers.Sequence(splits)
    backend.decoder = decoders.Sequence(joining)
    return backend
