import argparse
import itertools
import re
from collections.abc import Callable
from pathlib import Path

from .. import report
from ..model import MODEL
from . import chart, divergence, speed
from .models import FILES, FORMATS, GRANITE_4, LARGE, MEDIUM, OTHERS, SMALL, Subject
from .peer import PEERS
from .quantized_checkpoint import SCHEMES
from .turns import Effort

Selected = Callable[[str], object]


def _rate_row(result: speed.Comparison) -> str:
    rates = (result.ours, *(peer.rate for peer in result.peers.values()))
    share = result.bandwidth_share
    return report.cells(
        result.model,
        result.weights,
        result.work,
        *(f"{rate:.1f}" for rate in rates),
        *[""] * (len(PEERS) - len(result.peers)),
        f"{result.speedup:.2f} x {result.best_peer}" if result.peers else "",
        "" if share is None else f"{share:.0%}",
        result.rounds,
    )


def _titles(subject: Subject, weights: str, selected: Selected) -> list[str]:
    titles = list(speed.WORKLOADS)
    if weights in SCHEMES:
        titles = titles[:2] if subject.name == LARGE else []
    elif weights in FILES:
        titles = titles[:2] if subject.name in (LARGE, GRANITE_4) else []
    elif subject.name == GRANITE_4:
        titles = []
    elif subject.name in OTHERS:
        titles = [] if weights == "int4" else titles[:2]
    return [title for title in titles if selected(f"{subject.name} {weights} {title}")]


def _rates(subjects: list[Subject], selected: Selected, effort: Effort) -> list[speed.Comparison]:
    every = itertools.product(subjects, (*FORMATS, *FILES, *SCHEMES))
    cases = {case: titles for case in every if (titles := _titles(*case, selected))}
    # All conversions come first, so that nothing is written out while a row is timed.
    for subject, weights in cases:
        subject.source(weights)
        for peer in subject.peers_for(weights):
            subject.file_for(peer, weights)
            subject.excerpt.file_for(peer, weights)
    for peer in dict.fromkeys(
        peer for subject, weights in cases for peer in subject.peers_for(weights)
    ):
        print(f"- {peer.name}: {peer.process.call('describe')}")
    if cases:
        columns = ("Model", "Weights", "Work", "Ours", *(peer.name for peer in PEERS))
        last = ("Against the best", "Our weights' share of read bandwidth", "Rounds")
        print(report.table("Tokens per second", *columns, *last))
    results = []
    for (subject, weights), titles in cases.items():
        for result in speed.compare(subject, weights, titles, effort):
            results.append(result)
            print(_rate_row(result), flush=True)
        Subject.ours.cache_clear()  # They would not all fit in memory.
    return results


def _settings(results: list[speed.Comparison]) -> None:
    title = (
        "The peers' settings, and their logits' distance from ours in bf16, or for the same file"
    )
    print(report.table(title, "Model", "Weights", "Work", *(peer.name for peer in PEERS)))
    for result in results:
        cells = (
            f"`{' '.join(f'{name}={value}' for name, value in peer.settings.items())}`, "
            f"{peer.disagreement:.1%}"
            for peer in result.peers.values()
        )
        print(report.cells(result.model, result.weights, result.work, *cells), flush=True)


def _batches(subjects: list[Subject], selected: Selected, effort: Effort) -> None:
    title = f"Batch of {speed.BATCH}"
    cases = [
        (subject, weights)
        for subject in subjects
        for weights in FORMATS
        if selected(f"{subject.name} {weights} {title}")
    ]
    if cases:
        print(report.table(title, "Model", "Weights", "Tokens/s", "One sequence's", "Ratio"))
    for subject, weights in cases:
        batch, one = speed.batch_rates(subject, weights, effort)
        figures = (f"{batch:.1f}", f"{one:.1f}", f"{batch / one:.2f} x")
        print(report.cells(subject.name, weights, *figures), flush=True)


def _first_token(large: Subject, selected: Selected, effort: Effort) -> None:
    cases = {
        f"{SMALL} bf16": lambda: [MODEL],
        f"{LARGE} Q4_K_M": lambda: [str(large.served_gguf("Q4_K_M"))],
        f"{LARGE} int4": lambda: [str(large.served()), "--quantize=int4"],
    }
    if titles := [title for title in cases if selected(f"{title} First token")]:
        print(report.table("First token", "Model", "From starting the command"))
    for title in titles:
        print(
            report.cells(title, report.duration(speed.first_token_seconds(cases[title](), effort)))
        )


def _divergences(subjects: list[Subject], selected: Selected) -> None:
    cases = [
        (subject, weights)
        for subject in subjects
        for weights in (*FORMATS, *FILES * (subject.name == GRANITE_4))
        if selected(f"{subject.name} {weights} KL")
    ]
    if cases:
        columns = ("Weights", "Nats", "llama.cpp's", "Ratio", "Bits per weight", "llama.cpp's")
        print(report.table("Mean KL divergence from f32", "Model", *columns))
    for subject, weights in cases:
        ours = divergence.ours(subject, weights)
        if weights == "int4":
            theirs = divergence.theirs_at(subject, ours.bits_per_weight)
        else:
            theirs = divergence.theirs(subject, weights)
        print(
            report.cells(
                subject.name,
                f"{weights}; {theirs.format}",
                *(f"{loss.nats:.5f}" for loss in (ours, theirs)),
                f"{ours.nats / theirs.nats:.2f} x",
                *(f"{loss.bits_per_weight:.3f}" for loss in (ours, theirs)),
            ),
            flush=True,
        )
        Subject.ours.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.llm")
    add = parser.add_argument
    add("pattern", nargs="?", default="", help='a regex for titles like "1B int4 Decode of 128"')
    add("--rounds", type=int, default=5, help="times that each case is run")
    add("--seconds", type=float, default=12, help="a case starts no further round after so long")
    add("--cache", type=Path, default=Path("build/models"), help="where the model files are kept")
    add("--chart", type=Path, help="where to draw the rates")
    arguments = parser.parse_args()
    selected = re.compile(arguments.pattern, re.IGNORECASE).search
    effort = Effort(arguments.rounds, arguments.seconds)
    subjects = [Subject(name, arguments.cache) for name in (SMALL, LARGE)]

    print(f"{report.machine()}\n")
    others = [Subject(name, arguments.cache) for name in (*OTHERS, GRANITE_4)]
    comparisons = _rates(subjects + others, selected, effort)
    if comparisons:
        _settings(comparisons)
    if arguments.chart and comparisons:
        chart.draw(
            [each for each in comparisons if each.weights in FORMATS],
            report.machine(),
            arguments.chart,
        )
    _batches(subjects, selected, effort)
    _first_token(subjects[1], selected, effort)
    _divergences([Subject(name, arguments.cache) for name in (SMALL, MEDIUM, GRANITE_4)], selected)


if __name__ == "__main__":
    main()
