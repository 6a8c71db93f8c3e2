import argparse
import gc
import json
import re
import sys
import traceback
from pathlib import Path

import torch

from .. import report
from ..case import Result, measure
from ..timing import median_seconds
from .setting import Setting
from .suite import SUITE, disagreement
from .timing import WholeRun, median_event_seconds

# A few roundings to bf16.
_TOLERANCE = 0.02


def _measure(title: str, setting: Setting, rounds: int) -> Result:
    case = SUITE[title](setting)
    # In bf16, two right decoders part ways at the first near tie. A test compares them in f32.
    if not isinstance(case.ours, WholeRun) and not (distance := disagreement(case)) <= _TOLERANCE:
        raise ArithmeticError(f"our result is {distance:.1%} away from PyTorch's")
    timer = median_seconds if setting.device == "cpu" else median_event_seconds
    return measure(title, case, rounds, timer=timer)


def _figures(result: Result) -> dict[str, object]:
    figures = {"seconds": result.seconds, "peer": result.peer, "speedup": result.speedup}
    if not result.limit:
        return dict(figures)
    return {**figures, "limit": result.limit.name, "share": result.rate / result.limit_rate}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the titles")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each rival takes")
    parser.add_argument("--json", type=Path, metavar="FILE", help="gets the figures, as they come")
    parser.add_argument("--rehearse", action="store_true", help="run tiny cases on the CPU")
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        sys.exit(f"These benchmarks need a GPU, but PyTorch {torch.__version__} finds none.")

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    setting = Setting("cpu", shrink=2048) if arguments.rehearse else Setting()
    device = "A rehearsal on the CPU" if arguments.rehearse else torch.cuda.get_device_name()
    print(f"{device}, bf16, PyTorch {torch.__version__}\n")
    print(report.header())
    figures: dict[str, dict[str, object]] = {}
    for title in filter(re.compile(arguments.pattern).search, SUITE):
        try:
            result = _measure(title, setting, arguments.rounds)
            figures[title] = _figures(result)
            print(report.row(result), flush=True)
        except Exception as error:
            figures[title] = {"failure": f"{type(error).__name__}: {error}"}
            traceback.print_exc()
            print(f"| {title} | FAILED: {type(error).__name__} | | |", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(figures))
        gc.collect()
        torch.cuda.empty_cache()
    sys.exit(any("failure" in each for each in figures.values()))


if __name__ == "__main__":
    main()
