"""The rates beside llama.cpp's, as a bar chart."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..chart import save
from .models import LARGE, SMALL
from .speed import DECODE, PREFILL, Comparison

_TITLES = {SMALL: "SmolLM2-135M", LARGE: "Llama-3.2-1B shape"}


def draw(comparisons: Sequence[Comparison], machine: str, path: Path) -> None:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    legend = {}
    for panels, (model, title) in zip(figure.subplots(2, 2), _TITLES.items(), strict=True):
        for axes, work in zip(panels, (PREFILL, DECODE), strict=True):
            shown = [each for each in comparisons if (each.model, each.work) == (model, work)]
            if not shown:
                axes.set_axis_off()
                continue
            rows = range(len(shown))
            legend["Infini Stack"] = ours = axes.barh(
                [row - 0.2 for row in rows], [each.ours for each in shown], 0.38, color="#2a6fb0"
            )
            legend["llama.cpp"] = theirs = axes.barh(
                [row + 0.2 for row in rows], [each.theirs for each in shown], 0.38, color="#b4b4b4"
            )
            labels = [f"{each.ours:.1f} ({each.speedup:.2f} x)" for each in shown]
            axes.bar_label(ours, labels, padding=3, fontweight="bold")
            axes.bar_label(theirs, fmt="%.1f", padding=3)
            axes.set_yticks(rows, [each.weights for each in shown])
            axes.set_xticks([])
            axes.margins(x=0.45)
            axes.invert_yaxis()
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.set_title(f"{title}: {work.lower()}, tokens/s", fontsize=11, loc="left")
    figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=2)
    figure.suptitle(machine, fontsize=10)
    save(figure, path)
