"""Shows which backends work on this machine, and why the others do not."""

import argparse
import itertools
import json
from collections.abc import Iterator
from typing import TypedDict

from infini import _core
from infini._backends import Backend

_EXTENSIONS = ("mpich", "ompi", "torch")


class Node(TypedDict):
    id: int
    cpus: list[int]


class Report(TypedDict):
    version: str
    instruction_set: str | None
    threads: int | None
    numa_nodes: list[Node]
    suggested_tp: int
    backends: list[Backend]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    backends = _core.backends()
    installed = {backend["name"] for backend in backends}
    backends += [
        {
            "name": name,
            "installed": False,
            "loaded": False,
            "error": "not built in",
            "devices": [],
            "details": {},
        }
        for name in _EXTENSIONS
        if name not in installed
    ]
    if absence := _core.aten_absence():
        next(backend for backend in backends if backend["name"] == "torch")["error"] = absence
    cpu = next(backend for backend in backends if backend["name"] == "cpu")
    nodes = _core.numa_nodes()
    report: Report = {
        "version": _core.__version__,
        "instruction_set": cpu["details"].get("instruction_set"),
        "threads": _threads(),
        "numa_nodes": [{"id": node, "cpus": cpus} for node, cpus in nodes.items()],
        "suggested_tp": max(len(nodes), 1),
        "backends": backends,
    }
    print(json.dumps(report) if arguments.json else "\n".join(_lines(report)))


def _threads() -> int | None:
    try:
        return _core.get_num_threads()
    except ValueError:  # The CPU backend's error says why.
        return None


def _ranges(cpus: list[int]) -> Iterator[str]:
    for _, pairs in itertools.groupby(enumerate(cpus), lambda pair: pair[1] - pair[0]):
        first, *rest = (cpu for _, cpu in pairs)
        yield f"{first}-{rest[-1]}" if rest else str(first)


def _lines(report: Report) -> Iterator[str]:
    yield f"Infini Stack {report['version']}"
    yield f"threads: {report['threads'] or 'unknown'}"
    for node in report["numa_nodes"]:
        yield f"NUMA node {node['id']}: CPUs {','.join(_ranges(node['cpus']))}"
    if report["suggested_tp"] > 1:
        yield f"  on the CPU, --tp {report['suggested_tp']} gives each node a rank of its own"
    for backend in report["backends"]:
        state = "loaded" if backend["loaded"] else f"not loaded: {backend['error']}"
        yield f"{backend['name']}: {state}"
        for index, device in enumerate(backend["devices"]):
            yield f"  device {index}: {device}"
        for name, value in backend["details"].items():
            yield f"  {name.replace('_', ' ')}: {value}"
