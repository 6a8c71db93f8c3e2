import argparse
import re

import infini
import torch
from infini import _core
from threadpoolctl import threadpool_limits

from . import calls, model, products, report
from .case import measure

SUITES = {
    "Calls": calls.SUITE,
    "Matrix products": products.SUITE,
    "SmolLM2-135M": model.SUITE,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help='a regex for "suite: title"')
    parser.add_argument("--rounds", type=int, default=11, help="turns that each rival takes")
    arguments = parser.parse_args()

    threads = infini.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    threadpool_limits(threads)
    cpu = next(backend for backend in _core.backends() if backend["name"] == "cpu")
    print(
        f"{cpu['devices'][0]}, {cpu['details']['instruction_set']}, {threads} threads, "
        f"PyTorch {torch.__version__}"
    )
    for name, suite in SUITES.items():
        titles = [title for title in suite if re.search(arguments.pattern, f"{name}: {title}")]
        if titles:
            print(f"\n### {name}\n\n{report.HEADER}")
        for title in titles:
            print(report.row(measure(title, suite[title](), arguments.rounds)), flush=True)


if __name__ == "__main__":
    main()
