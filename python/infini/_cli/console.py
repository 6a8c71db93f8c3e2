"""A user's text in, and a model's out."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infini.llm import Generation

_ENDINGS = {"length": "; stopped by --max-new-tokens", "context": "; the model's context is full"}


def report(level: str, message: object) -> None:
    print(f"infini: {level}:", *str(message).split(), file=sys.stderr)


def decode(data: bytes, name: str) -> str:
    """Without a byte-order mark, carriage returns or the last line's end."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"the {name} on standard input is not UTF-8: {error}") from error


def show(generation: Generation) -> None:
    """Writes the answer as it comes, then its rates."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A model may write characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        for piece in generation:
            print(piece, end="", flush=True)
    finally:
        print(flush=True)
    print(_summary(generation), file=sys.stderr)


def _summary(generation: Generation) -> str:
    prefill, decode = generation.prefill_tokens_per_second, generation.decode_tokens_per_second
    computed = len(generation._new_prompt)
    cached = len(generation.prompt_token_ids) - computed
    return (
        f"prompt: {computed} tokens{f' after {cached} cached' if cached else ''}, "
        f"{prefill:.1f} tokens/s; decode: {len(generation.token_ids)} tokens, {decode:.1f} tokens/s"
        + _ENDINGS.get(generation.finish_reason or "", "")
    )
