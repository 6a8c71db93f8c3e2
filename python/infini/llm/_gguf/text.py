"""A file's tokenizer, chat templates and settings for generation."""

from .._files.settings import Settings
from .._text.chat_template import ChatTemplate
from .._text.chatglm_tokenizer import ChatGlmTokenizer
from .._text.standard_tokenizer import StandardTokenizer
from .._text.tokenizer import Tokenizer
from .container import Container
from .metadata import Metadata
from .vocabulary import FileVocabulary, Words

_SAMPLING = {"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p"}
_TEMPLATES = {"default": "chat_template", "tool_use": "chat_template.tool_use"}


def tokenizer_of(file: Container, config: Settings, context: int) -> Tokenizer:
    words = Words(file, config.count("vocab_size"))
    if words.model == "llama" and words.keys.get("pre") == "chatglm-spm":
        chatglm = ChatGlmTokenizer(file.origin, True, lambda: _as_sentencepiece(words))
        return Tokenizer(lambda: chatglm, config, context)

    def build() -> FileVocabulary:
        if not words.exists:
            raise FileNotFoundError(f"model {file.origin} has no tokenizer, so it takes token ids")
        return FileVocabulary(words)

    keys = Metadata(file.origin, file.keys, "tokenizer")
    sources = {name: keys.get(key) for name, key in _TEMPLATES.items() if key in keys.values}
    template = ChatTemplate(file.origin, Settings(keys.origin, {"chat_template": sources or None}))
    return Tokenizer(lambda: StandardTokenizer(words.exists, build, template), config, context)


def with_generation_settings(file: Container, config: Settings) -> Settings:
    stated = Metadata(file.origin, file.keys, "general.sampling")
    words = Metadata(file.origin, file.keys, "tokenizer.ggml")
    values = {name: stated.get(key) for key, name in _SAMPLING.items() if key in stated.values}
    # Without a vocabulary, nothing else would end an answer.
    ends = [i for role in ("eos", "eot", "eom") for i in words.integers(f"{role}_token_id")]
    return config.with_values(
        {
            **values,
            "do_sample": bool(values),
            "repetition_penalty": stated.get("penalty_repeat"),
            "suppress_tokens": words.get("suppress_tokens"),
            "eos_token_id": [end for end in ends if 0 <= end < config.count("vocab_size")],
        }
    )


def _as_sentencepiece(words: Words) -> bytes:
    """ChatGLM3's own file. The special tokens that follow its pieces are left out."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    proto, tokens = ModelProto(), words.strings("tokens").tolist()
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = proto.trainer_spec.BPE, True
    proto.normalizer_spec.remove_extra_whitespaces = False
    scores, types = (words.of_each_token(key, 1).tolist() for key in ("scores", "token_type"))
    tokens[1:3] = "<s>", "</s>"  # The converter renames them.
    for token, score, kind in zip(tokens, scores, types, strict=False):
        if token == "[MASK]":
            break
        if kind not in ModelProto.SentencePiece.Type.values():
            raise ValueError(f"{words.keys.origin}.token_type must be 1 to 6, but one is {kind}")
        proto.pieces.add(piece=token, score=score, type=int(kind))
    return bytes(proto.SerializeToString())
