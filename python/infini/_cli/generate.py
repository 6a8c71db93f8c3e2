"""Writes a model's answer to a prompt."""

from __future__ import annotations

import argparse
import io
import json
import sys
import warnings
from typing import TYPE_CHECKING, Any

from infini._core import Decoder

if TYPE_CHECKING:
    from infini.llm import Generation

_JSON_FIELDS = (
    "text",
    "prompt_token_ids",
    "token_ids",
    "finish_reason",
    "prefill_tokens_per_second",
    "decode_tokens_per_second",
)
_ENDINGS = {"length": "; stopped by --max-new-tokens", "context": "; the model's context is full"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", nargs="?", metavar="PROMPT", help="read from standard input if absent")
    add("--model", required=True, metavar="ID_OR_FOLDER", help="a Hugging Face id, or a folder")
    add("--device", default="cpu", metavar="D", help="the first rank's device (default: cpu)")
    add("--tp", type=int, metavar="N", help="tensor-parallel ranks (default: 1, or mpirun's -n)")
    add("--dtype", help="of activations: float32, float16 or bfloat16 (default: the device's)")
    add("--max-new-tokens", type=int, default=512, metavar="N", help="(default: 512)")
    add("--temperature", type=float, metavar="T", help="0 is greedy (default: the model's)")
    add("--top-k", type=int, metavar="K", help="0 keeps every token (default: the model's)")
    add("--top-p", type=float, metavar="P", help="1 keeps every token (default: the model's)")
    add("--seed", type=int, metavar="S", help="repeats a sampled answer")
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--json", action="store_true", help="print one JSON object at the end")


def run(arguments: argparse.Namespace) -> None:
    from infini.llm import Model

    processes = Decoder.job_size()
    leads = processes == 1 or Decoder.job_rank() == 0
    if not leads:
        warnings.simplefilter("ignore")
    # Only the first process has the standard input. If it finds a mistake, it alone says so, and
    # the launcher ends the others, which wait here.
    request = _request(arguments, processes) if leads else None
    if processes > 1:
        request = json.loads(Decoder.share_with_job(json.dumps(request)))
    assert request is not None

    model = Model.load(arguments.model, arguments.device, request.pop("tp"), arguments.dtype)
    with model.generate(**request) as generation:
        if not leads:
            generation.finish()
        elif arguments.json:
            generation.finish()
            print(json.dumps({field: getattr(generation, field) for field in _JSON_FIELDS}))
        else:
            _stream(generation)
            print(_summary(generation), file=sys.stderr)


def _request(arguments: argparse.Namespace, processes: int) -> dict[str, Any]:
    """What to generate. Mistakes are reported here, before the wait for the model."""
    from infini.llm._options import Options

    tp = processes if arguments.tp is None else arguments.tp
    if processes not in (1, tp):
        raise ValueError(
            f"--tp must be left out or be {processes}, the number of processes that mpirun "
            f"started, but is {tp}"
        )
    options = {
        name: getattr(arguments, name)
        for name in ("max_new_tokens", "temperature", "top_k", "top_p", "seed")
    }
    Options(**options)
    prompt = _read_prompt() if arguments.prompt is None else arguments.prompt
    if not prompt:
        raise ValueError("the prompt is empty; give it as an argument or on standard input")
    return {"tp": tp, "prompt": prompt, "raw": arguments.raw, **options}


def _read_prompt() -> str:
    if sys.stdin is None:  # It was closed.
        return ""
    if sys.stdin.isatty():
        print("Prompt: ", end="", file=sys.stderr, flush=True)
        data = sys.stdin.buffer.readline()
    else:
        data = sys.stdin.buffer.read()
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"the prompt on standard input is not UTF-8: {error}") from error


def _stream(generation: Generation) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A model may write characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        for piece in generation:
            print(piece, end="", flush=True)
    finally:
        print(flush=True)


def _summary(generation: Generation) -> str:
    prefill, decode = generation.prefill_tokens_per_second, generation.decode_tokens_per_second
    return (
        f"prompt: {len(generation.prompt_token_ids)} tokens, {prefill:.1f} tokens/s; "
        f"decode: {len(generation.token_ids)} tokens, {decode:.1f} tokens/s"
        + _ENDINGS.get(generation.finish_reason or "", "")
    )
