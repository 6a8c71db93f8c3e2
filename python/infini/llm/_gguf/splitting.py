"""How a vocabulary of bytes cuts a text into words. A file gives only a name for that."""

from typing import NamedTuple

_CLITIC = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_UPPER, _LOWER = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"


class Splitting(NamedTuple):
    # Each cuts what the one before it has left.
    patterns: tuple[str, ...]
    # A word of the vocabulary is taken whole, even if no merge leads to it.
    takes_words: bool = False
    # These two apply where the file does not say.
    adds_start: bool = False
    composes: bool = False


def _words(digits: str, letter: str = r"\p{L}", signs: str = rf"{_SIGNS}[\r\n]*") -> str:
    return f"{_CLITIC}|{_LEAD}{letter}+|{digits}|{signs}|{_SPACES}"


def _cased_words(digits: str, ending: str, but: str = "", after_signs: str = "/") -> str:
    upper, lower = f"[{_UPPER}{but}]", f"[{_LOWER}{but}]"
    words = f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n{after_signs}]*|{_SPACES}"


_DEEPSEEK_WORDS = "|".join(
    (
        r"[!-/:-@\[-`{-~][A-Za-z]+",
        r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+",
        r" ?[\p{P}\p{S}]+[\r\n]*",
        _SPACES,
    )
)
_KIMI_WORDS = r"\p{Han}+|" + _cased_words(_DIGITS, f"{_CLITIC}?", r"&&[^\p{Han}]", "")
_BY_NAMES = {
    "gpt-2": Splitting((_GPT2,)),
    "smollm starcoder refact": Splitting((_DIGIT, _GPT2)),
    "llama-bpe llama3 llama-v3": Splitting((_words(_DIGITS),), True, adds_start=True),
    "dbrx smaug-bpe chatglm-bpe": Splitting((_words(_DIGITS),)),
    "glm4": Splitting((_words(_DIGITS),), True),
    "minicpm5": Splitting((_DIGITS, _words(r"\p{N}+")), True),
    "qwen2 deepseek-r1-qwen": Splitting((_words(_DIGIT),), composes=True),
    "qwen35": Splitting(
        (_words(_DIGIT, r"[\p{L}\p{M}]", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),), composes=True
    ),
    "seed-coder": Splitting((_words(_DIGIT, signs=_SIGNS),)),
    "gpt-4o": Splitting((_cased_words(_DIGITS, f"{_CLITIC}?"),), True),
    "tekken pixtral": Splitting((_cased_words(_DIGIT, ""),), True, adds_start=True),
    "kimi-k2": Splitting((_KIMI_WORDS,), True),
    "deepseek-v3": Splitting((_DIGITS, "[\u4e00-\u9fa5\u3040-\u30ff]+", _DEEPSEEK_WORDS)),
    "deepseek-coder": Splitting(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", _DIGIT)
    ),
}
SPLITTINGS = {name: each for names, each in _BY_NAMES.items() for name in names.split()}
