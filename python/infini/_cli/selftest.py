"""Checks a device's operators and tiny models against the CPU, and prints tables for a report."""

from __future__ import annotations

import argparse
import json
import platform
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, TypedDict

from infini import _core, rt

if TYPE_CHECKING:
    from .selftest_cases import Result
    from .selftest_models import ModelResult


class Report(TypedDict):
    version: str
    python: str
    numpy: str
    system: str
    device: str
    device_name: str
    details: dict[str, str]
    reference: str
    passed: bool
    results: list[Result]
    models: list[ModelResult]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="such as cpu, cuda:1 or ascend")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _lowest_instruction_set(details: dict[str, str]) -> str:
    return details["instruction_sets"].partition(",")[0]


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from . import selftest_cases, selftest_models

    device = rt.Device(arguments.device)
    rt.Tensor(1, device=device)  # Says why, if the device cannot be used.
    backends = {backend["name"]: backend for backend in _core.backends()}
    backend, is_cpu = backends[device.type], device.type == "cpu"
    cpu = backends["cpu"]["details"]
    reference = _lowest_instruction_set(cpu) if is_cpu else cpu["instruction_set"]
    expected = selftest_cases.reference_results(reference, device.type)
    results = list(selftest_cases.compare(device, expected))
    models = list(selftest_models.compare(device, expected))
    failed = [result["operator"] for result in results if result["failure"]]
    failed += [f"the model with {result['model']}" for result in models if result["failure"]]
    report: Report = {
        "version": _core.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "system": platform.platform(),
        "device": str(device),
        "device_name": backend["devices"][0 if is_cpu else device.index],
        "details": backend["details"],
        "reference": f"cpu, native kernels, {reference} instruction set",
        "passed": not failed,
        "results": results,
        "models": models,
    }
    print(json.dumps(report) if arguments.json else "\n".join(_markdown(report)), flush=True)
    if not results:
        raise RuntimeError(f"{device} serves no operator")
    if failed:
        names = ", ".join(dict.fromkeys(failed))
        raise RuntimeError(f"{device} disagrees with the reference in {names}")


def _row(*cells: object) -> str:
    return "| " + " | ".join(" ".join(str(x).split()).replace("|", r"\|") for x in cells) + " |"


def _markdown(report: Report) -> Iterator[str]:
    facts = {
        "Python": f"{report['python']}, NumPy {report['numpy']}",
        "System": report["system"],
        "Device": f"{report['device']}, {report['device_name']}",
        **{name.replace("_", " ").capitalize(): x for name, x in report["details"].items()},
        "Reference": report["reference"],
    }
    yield _row("Infini Stack", report["version"])
    yield "|---|---|"
    yield from (_row(*fact) for fact in facts.items())
    yield ""
    yield _row("Operator", "Slot", "Dtypes", "Worst error", "Result")
    yield "|---|---|---|---|---|"
    for key, group in groupby(report["results"], lambda x: (x["operator"], x["slot"])):
        results = list(group)
        worst = max(results, key=lambda x: x["error"] or 0)
        failures = [f"{x['dtype']}: {x['failure']}" for x in results if x["failure"]]
        yield _row(
            *key,
            ", ".join(x["dtype"] for x in results),
            f"{worst['error']:.1e} ({worst['dtype']})" if worst["error"] else 0,
            "**FAILED** " + "; ".join(failures) if failures else "ok",
        )
    passed = sum(result["failure"] is None for result in report["results"])
    yield f"\n{passed} of {len(report['results'])} combinations of operator, slot and dtype agree."
    details = report["details"]
    used = details.get("instruction_set")
    if used and used == _lowest_instruction_set(details):
        yield "The native kernels are the reference here, so this shows only that they repeat."
    yield ""
    yield _row("Model with", "Dtype", "Weights", "Error", "Result")
    yield "|---|---|---|---|---|"
    for model in report["models"]:
        verdict = f"**FAILED** {model['failure']}" if model["failure"] else "ok"
        weights = model["quantize"] or "bfloat16"
        yield _row(model["model"], model["dtype"], weights, f"{model['error']:.1e}", verdict)
