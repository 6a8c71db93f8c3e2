import argparse
import re
from collections.abc import Callable
from pathlib import Path

from .. import report
from . import chart, divergence, peer, speed
from .models import LARGE, SMALL, Subject
from .turns import Effort

Selected = Callable[[str], object]


def _rates(subjects: list[Subject], selected: Selected, effort: Effort) -> list[speed.Comparison]:
    cases = [
        (subject, weights, work)
        for subject in subjects
        for weights in peer.FORMATS
        for work, load in speed.WORKLOADS.items()
        # Attention is the same whatever the weights.
        if (weights == "bf16" or not load.context) and selected(f"{subject.name} {weights} {work}")
    ]
    for subject in dict.fromkeys(subject for subject, _, _ in cases):
        share = subject.check_same_model()
        print(
            f"\n{subject.name}: the two sets of bf16 logits differ by {share:.1%} of their spread."
        )
    if cases:
        columns = ("Model", "Weights", "Work", "Tokens/s", "llama.cpp's", "Ratio")
        print(report.table("Rates", *columns, "llama.cpp's best settings", "Rounds"))
    results = []
    for subject, weights, work in cases:
        result = speed.compare(subject, weights, work, effort)
        results.append(result)
        figures = (f"{result.ours:.1f}", f"{result.theirs:.1f}", f"{result.speedup:.2f} x")
        cells = (subject.name, weights, work, *figures, result.settings, result.rounds)
        print(report.cells(*cells), flush=True)
    return results


def _batches(subjects: list[Subject], selected: Selected, effort: Effort) -> None:
    title = f"Batch of {speed.BATCH}"
    cases = [
        (subject, weights)
        for subject in subjects
        for weights in peer.FORMATS
        if selected(f"{subject.name} {weights} {title}")
    ]
    if cases:
        print(report.table(title, "Model", "Weights", "Tokens/s", "One sequence's", "Ratio"))
    for subject, weights in cases:
        batch, one = speed.batch_rates(subject, weights, effort)
        figures = (f"{batch:.1f}", f"{one:.1f}", f"{batch / one:.2f} x")
        print(report.cells(subject.name, weights, *figures), flush=True)


def _first_token(selected: Selected, effort: Effort) -> None:
    if selected(f"{SMALL} bf16 First token"):
        seconds = speed.first_token_seconds(effort)
        print(report.table("First token", "Model", "From starting the command"))
        print(report.cells(SMALL, report.duration(seconds)))


def _divergences(subject: Subject, selected: Selected) -> None:
    formats = [each for each in peer.FORMATS if selected(f"{subject.name} {each} KL")]
    if formats:
        title = f"Mean KL divergence from f32, over {len(divergence.tokens())} tokens"
        columns = ("Weights", "Nats", "llama.cpp's", "Ratio", "Bits per weight", "llama.cpp's")
        print(report.table(title, *columns))
    for weights in formats:
        ours, theirs = divergence.ours(subject, weights), divergence.theirs(subject, weights)
        ratio = ours.nats / theirs.nats
        print(
            report.cells(
                f"{weights}; {peer.FORMATS[weights]}",
                *(f"{loss.nats:.5f}" for loss in (ours, theirs)),
                f"{ratio:.2f} x",
                *(f"{loss.bits_per_weight:.3f}" for loss in (ours, theirs)),
            ),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.llm")
    add = parser.add_argument
    add("pattern", nargs="?", default="", help='a regex for titles like "1B int4 Decode of 128"')
    add("--rounds", type=int, default=5, help="times that each case is run")
    add("--seconds", type=float, default=60, help="a case starts no further round after so long")
    add("--cache", type=Path, default=Path("build/models"), help="where the model files are kept")
    add("--chart", type=Path, help="where to draw the rates")
    arguments = parser.parse_args()
    peer.restart_with_huge_pages()
    selected = re.compile(arguments.pattern, re.IGNORECASE).search
    effort = Effort(arguments.rounds, arguments.seconds)
    subjects = [Subject(name, arguments.cache) for name in (SMALL, LARGE)]

    print(f"{report.machine()}\n\n{peer.start()}")
    comparisons = _rates(subjects, selected, effort)
    if arguments.chart and comparisons:
        chart.draw(comparisons, report.machine(), arguments.chart)
    _batches(subjects, selected, effort)
    _first_token(selected, effort)
    _divergences(subjects[0], selected)


if __name__ == "__main__":
    main()
