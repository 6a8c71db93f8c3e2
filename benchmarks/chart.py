"""Results as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .case import Result


def draw(results: Sequence[Result], machine: str, path: Path) -> None:
    figure = Figure(figsize=(9, 1.2 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [result.title.replace("`", "") for result in results],
        [result.speedup - 1 for result in results],
        left=1,
        color=["#2a6fb0" if result.speedup >= 1 else "#c4552d" for result in results],
    )
    axes.bar_label(bars, [f"{result.speedup:.2f}" for result in results], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    speedups = [result.speedup for result in results]
    axes.set_xlim(min(1, *speedups) / 1.6, max(1, *speedups) * 1.6)
    axes.xaxis.set_major_formatter("{x:g} x")
    axes.set_ylim(len(results), -1)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed against the best peer")
    figure.suptitle(machine, fontsize=9)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
