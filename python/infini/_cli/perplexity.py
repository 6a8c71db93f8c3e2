"""Measures how well a model predicts the text of a file."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import TypedDict

from . import console, model_options
from .job import Job

_WINDOW = 2048


class Report(TypedDict):
    tokens: int
    window: int
    stride: int
    mean_loss: float
    perplexity: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="UTF-8 text; - is standard input")
    model_options.add_loading(parser)
    add("--window", type=int, metavar="N", help=f"tokens seen at once (default: up to {_WINDOW})")
    add("--stride", type=int, metavar="N", help="between windows (default: half of one)")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from infini.llm._numbers import integer
    from infini.llm._perplexity import measure

    job = Job()
    tp, text = job.agree(lambda: (job.ranks(arguments.tp, arguments.pp), _read(arguments.file)))
    with job.reporting_once():
        model = model_options.load(arguments, tp)
    longest = min(model.context_length, model._loop.engine.cache_tokens)
    window = min(_WINDOW, longest) if arguments.window is None else arguments.window
    window = integer("--window", window, 2, longest)
    stride = window // 2 if arguments.stride is None else arguments.stride
    tokens, loss = measure(model, text, window, integer("--stride", stride, 1, window))
    if not job.leads:
        return
    result = Report(
        tokens=tokens,
        window=window,
        stride=stride,
        mean_loss=loss,
        perplexity=math.exp(min(loss, 700)),
    )
    if arguments.json:
        print(json.dumps(result))
    else:
        print(
            "perplexity: {perplexity:.4f} ({mean_loss:.4f} nats a token, over {tokens} tokens in "
            "windows of {window}, {stride} apart)".format(**result)
        )


def _read(file: str) -> str:
    text = console.read("text") if file == "-" else console.read_file(Path(file))
    if not text:
        raise ValueError(f"{'standard input' if file == '-' else file} holds no text")
    return text
