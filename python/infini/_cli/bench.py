"""Measures a model's prefill and decode rates, and their share of the machine's limits."""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from infini import _core, rt

from . import model_options

if TYPE_CHECKING:
    from infini.llm import Model
    from infini.llm._bench import Phase

_RANDOM_MODEL = "random weights in the shape of Llama-3.2-1B"


class Report(TypedDict):
    model: str
    device: str
    tp: int
    pp: int
    threads: int
    dtype: str
    kv_dtype: str
    quantize: str | None
    speculate: bool
    weight_bytes: int
    prefill: Phase
    decode: Phase


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_loading(parser, _RANDOM_MODEL)
    add = parser.add_argument
    add("--prompt-tokens", type=int, default=512, metavar="N", help="to prefill (default: 512)")
    add("--new-tokens", type=int, default=128, metavar="N", help="to decode next (default: 128)")
    add("--profile", action="store_true", help="also show the time by operator")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from infini.llm._bench import Bench
    from infini.llm._numbers import integer

    if _core.ModelRunner.job_size() > 1:
        raise ValueError("bench measures one process, so it takes --tp in place of mpirun")
    prompt_tokens = integer("--prompt-tokens", arguments.prompt_tokens, 1)
    new_tokens = integer("--new-tokens", arguments.new_tokens, 1)
    tp = 1 if arguments.tp is None else arguments.tp
    # A rate that depends on the text is shown only if it is asked for.
    if arguments.speculate is None:
        arguments.speculate = arguments.draft is not None
    model, device = _load(arguments, tp), rt.Device(arguments.device)
    if prompt_tokens + new_tokens > model.context_length:
        raise ValueError(
            f"--prompt-tokens and --new-tokens must fit in the model's context of "
            f"{model.context_length} together, but are {prompt_tokens} and {new_tokens}"
        )
    ranks = tp * arguments.pp
    phases = Bench(model, prompt_tokens, new_tokens).measure(device, ranks, arguments.profile)
    report: Report = {
        "model": arguments.model or _RANDOM_MODEL,
        "device": str(device),
        "tp": tp,
        "pp": arguments.pp,
        "threads": _core.get_num_threads(),
        "dtype": model.dtype,
        "kv_dtype": model._runner.kv_dtype,
        "quantize": arguments.quantize,
        "speculate": arguments.speculate,
        "weight_bytes": model._runner.weight_bytes,
        "prefill": phases["prefill"],
        "decode": phases["decode"],
    }
    if arguments.json:
        print(json.dumps(report))
        return
    stated = {name: x for name, x in report.items() if name not in phases and x is not None}
    print(", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in stated.items()))
    for name, phase in phases.items():
        print(*_lines(name, phase), sep="\n")


def _load(arguments: argparse.Namespace, tp: int) -> Model:
    from infini.llm import _random_checkpoint

    if arguments.model is not None:
        return model_options.load(arguments, tp)
    rt.capabilities(arguments.device)  # Refuses an absent device before gigabytes are written.
    with tempfile.TemporaryDirectory() as folder:
        _random_checkpoint.write(_random_checkpoint.LLAMA_1B, Path(folder))
        return model_options.load(argparse.Namespace(**vars(arguments) | {"model": folder}), tp)


def _lines(name: str, phase: Phase) -> Iterator[str]:
    yield (
        f"{name}: {phase['tokens']} tokens, {phase['tokens_per_second']:.1f} tokens/s; "
        f"{phase['rate']:.1f} {phase['unit']} is {phase['share']:.0%} of the "
        f"{phase['limit_name']}, {phase['limit']:.1f}"
    )
    entries = phase["profile"] or []
    total = sum(entry["seconds"] for entry in entries)
    for entry in entries:
        yield (
            f"  {entry['operator']:<28}{entry['calls']:>7} calls"
            f"{entry['seconds'] * 1e3:>11.2f} ms{entry['seconds'] / total:>8.1%}"
        )
