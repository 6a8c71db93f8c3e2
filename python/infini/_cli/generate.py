"""Writes a model's answer to a prompt, or to several as one batch."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any, TypedDict

from . import console, model_options
from .job import Job

if TYPE_CHECKING:
    from infini.llm import Generation

_INPUT = "-"


class Report(TypedDict):
    """Each is an attribute of a `Generation`."""

    text: str
    prompt_token_ids: list[int]
    token_ids: list[int]
    finish_reason: str
    prefill_tokens_per_second: float
    decode_tokens_per_second: float
    cached_tokens: int
    logprobs: list[dict[str, Any]] | None
    prompt_logprobs: list[dict[str, Any] | None] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "prompts",
        nargs="*",
        metavar="PROMPT",
        help=f"{_INPUT} is standard input, joined to the prompt before it (default: {_INPUT})",
    )
    model_options.add_loading(parser)
    model_options.add_answering(parser)
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--json", action="store_true", help="print a JSON object for each prompt, one a line")
    add("--logprobs", type=int, metavar="N", help="add each new token's, and the best N, to --json")
    add("--prompt-logprobs", type=int, metavar="N", help="the same for the prompt's tokens")


def run(arguments: argparse.Namespace) -> None:
    job = Job()
    tp, options, prompts = job.agree(lambda: _request(arguments, job))
    with job.reporting_once():
        model = model_options.load(arguments, tp)
    # By now, a program that writes into a pipe has had time to start.
    unread = arguments.prompts and _INPUT not in arguments.prompts
    if job.leads and unread and not console.is_typed() and console.input_waits():
        console.report(
            "warning", f"standard input holds data that is not read; add {_INPUT} after the prompt"
        )
    options |= {"raw": arguments.raw, "system": arguments.system}
    if len(prompts) == 1:
        generations = [model.generate(prompts[0], **options)]
    else:
        generations = model.generate(prompts, **options)

    failures = []
    for number, generation in enumerate(generations, 1):
        try:
            if job.leads:
                _write(generation, arguments.json, first=number == 1)
            else:
                generation.finish()
        except RuntimeError as error:
            if generation.finish_reason != "error":  # The others are lost too.
                raise
            failures.append(f"prompt {number}: {error}" if len(prompts) > 1 else str(error))
    if failures and job.leads:
        raise RuntimeError("; ".join(failures))


def _write(generation: Generation, as_json: bool, first: bool) -> None:
    if not as_json:
        if not first:
            print()
        console.show(generation)
        return
    try:
        generation.finish()
    finally:
        # One that failed alone keeps its line, so that the others keep their places.
        if generation.finish_reason:
            fields = {field: getattr(generation, field) for field in Report.__annotations__}
            for name in ("logprobs", "prompt_logprobs"):
                fields[name] = fields[name] and [each and each._asdict() for each in fields[name]]
            print(json.dumps(fields), flush=True)


def _request(arguments: argparse.Namespace, job: Job) -> tuple[int, dict[str, Any], list[str]]:
    """What to generate. Mistakes are reported here, before the wait for the model."""
    tp, options = job.ranks(arguments.tp, arguments.pp), model_options.sampling(arguments)
    if arguments.raw and arguments.system is not None:
        raise ValueError("--system needs the chat template, so it cannot be used with --raw")
    if not arguments.json and (arguments.logprobs, arguments.prompt_logprobs) != (None, None):
        raise ValueError("--logprobs and --prompt-logprobs are printed only with --json")
    prompts = _with_input(arguments.prompts or [_INPUT])
    if prompts == [""]:
        raise ValueError("the prompt is empty; give it as an argument or on standard input")
    if "" in prompts:
        raise ValueError(f"prompt {prompts.index('') + 1} of {len(prompts)} is empty")
    return tp, options, prompts


def _with_input(prompts: list[str]) -> list[str]:
    if _INPUT not in prompts:
        return prompts
    if (count := prompts.count(_INPUT)) > 1:
        raise ValueError(f"{_INPUT} (standard input) may be given once, but is given {count} times")
    if typed := console.is_typed():
        print("Prompt: ", end="", file=sys.stderr, flush=True)
    text = console.read("prompt", one_line=typed) or ""
    if (place := prompts.index(_INPUT)) == 0:
        return [text, *prompts[1:]]
    if not text:
        raise ValueError(f"{_INPUT} stands for standard input, but that is empty")
    return [*prompts[: place - 1], f"{prompts[place - 1]}\n\n{text}", *prompts[place + 1 :]]
