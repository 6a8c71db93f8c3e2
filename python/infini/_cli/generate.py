"""Writes a model's answer to a prompt, or to several as one batch."""

import argparse
import json
import sys
from typing import Any, TypedDict

from . import console, model_options
from .job import Job


class Report(TypedDict):
    """Each is an attribute of a `Generation`."""

    text: str
    prompt_token_ids: list[int]
    token_ids: list[int]
    finish_reason: str
    prefill_tokens_per_second: float
    decode_tokens_per_second: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompts", nargs="*", metavar="PROMPT", help="one is read from standard input if absent")
    model_options.add_loading(parser)
    model_options.add_sampling(parser)
    add("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--json", action="store_true", help="print a JSON object for each prompt, one a line")


def run(arguments: argparse.Namespace) -> None:
    job = Job()
    tp, options, prompts = job.agree(lambda: _request(arguments, job))
    model = model_options.load(arguments, tp)
    if len(prompts) == 1:
        generations = [model.generate(prompts[0], raw=arguments.raw, **options)]
    else:
        generations = model.generate(prompts, raw=arguments.raw, **options)
    for index, generation in enumerate(generations):
        if not job.leads:
            generation.finish()
        elif arguments.json:
            generation.finish()
            fields = {field: getattr(generation, field) for field in Report.__annotations__}
            print(json.dumps(fields), flush=True)
        else:
            if index:
                print()
            console.show(generation)


def _request(arguments: argparse.Namespace, job: Job) -> tuple[int, dict[str, Any], list[str]]:
    """What to generate. Mistakes are reported here, before the wait for the model."""
    tp, options = job.ranks(arguments.tp), model_options.sampling(arguments)
    prompts = arguments.prompts or [_read_prompt()]
    if prompts == [""]:
        raise ValueError("the prompt is empty; give it as an argument or on standard input")
    if "" in prompts:
        raise ValueError(f"prompt {prompts.index('') + 1} of {len(prompts)} is empty")
    return tp, options, prompts


def _read_prompt() -> str:
    if sys.stdin is None:  # It was closed.
        return ""
    if sys.stdin.isatty():
        print("Prompt: ", end="", file=sys.stderr, flush=True)
        data = sys.stdin.buffer.readline()
    else:
        data = sys.stdin.buffer.read()
    return console.decode(data, "prompt")
