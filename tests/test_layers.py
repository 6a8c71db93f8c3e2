"""Each part of the source uses only the parts below it, as docs/architecture.md draws them."""

import ast
import graphlib
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python/infini"

PUBLIC_RUNTIME = ["infini/error.h", "infini/export.h", "infini/rt.h", "infini/rt/*"]
RUNTIME = [*PUBLIC_RUNTIME, "runtime/*"]
OPS = [*RUNTIME, "infini/ops.h", "infini/ops/*", "ops/*"]
CCL = [*RUNTIME, "infiniccl/*", "ccl/*"]
KERNEL_INTERFACE = [
    "infini/ops/types.h",
    "ops/args/*",
    "ops/vendor/*",
    "ops/float_range.h",
    *(f"ops/{name}.h" for name in ("dense", "fp8", "kernel", "kv_lengths", "packed")),
    *("ops/sampling_random.h", "ops/sampling_settings.h", "ops/weight_format.h"),
    *("ops/key_groups.h", "ops/plain_row.h", "ops/routes.h"),
]
TRANSPORT_INTERFACE = [
    "infiniccl/*",
    "ccl/vendor/*",
    *(f"ccl/{name}.h" for name in ("call", "checks", "job_transport", "pieces", "transport")),
    "ccl/mailbox.h",
]
BACKEND = [*RUNTIME, *KERNEL_INTERFACE, *TRANSPORT_INTERFACE]
ENGINE = [*PUBLIC_RUNTIME, "infini/ops.h", "infiniccl/infiniccl.h"]

# What the files under a folder may include besides that folder's own. The longest match counts.
MAY_INCLUDE = {
    "include/infini": PUBLIC_RUNTIME,
    "include/infini/ops": [*PUBLIC_RUNTIME, "infini/ops/*"],
    "include/infini/ops.h": [*PUBLIC_RUNTIME, "infini/ops/*"],
    "include/infiniccl": ["infini/export.h", "infiniccl/*"],
    "src/runtime": RUNTIME,
    "src/ops": OPS,
    "src/ccl": CCL,
    # Compiled into the vendors' transports, so it is a backend's code.
    "src/ccl/vendor": [*BACKEND, "ccl/side_by_side.h"],
    "src/llm": ENGINE,
    "src/llm/cache": [],
    "src/llm/device": [
        *ENGINE,
        *("runtime/cgroups.h", "runtime/numa.h", "runtime/thread_share.h"),
        *("ccl/job.h", "ccl/mailbox.h"),
    ],
    "src/llm/weights": [*ENGINE, "llm/device/*"],
    "src/llm/layers": [*ENGINE, "llm/cache/tokens.h", "llm/device/*", "llm/weights/*"],
    "src/llm/runner": [*ENGINE, "llm/cache/*", "llm/device/*", "llm/weights/*", "llm/layers/*"],
    # These three name no device, and so neither does the engine.
    "src/llm/runner/runner.h": ["infini/error.h", "llm/cache/*", "llm/runner/step.h"],
    "src/llm/runner/step.h": ["llm/cache/*"],
    "src/llm/engine": ["llm/cache/*", "llm/runner/runner.h"],
    "src/python": [*OPS, *CCL, "llm/*"],
    **{f"src/backends/{each.name}": BACKEND for each in (ROOT / "src/backends").iterdir()},
    "src/backends/torch": [
        *BACKEND,
        *("ops/aten_table.h", "ops/checks.h", "ops/sampling_generator.h"),
    ],
}
OUR_INCLUDE = re.compile(
    r'#\s*include ["<]((?:\.\.|infini|infiniccl|runtime|ops|ccl|llm|python|backends)/[^">]+)'
)

# The upper parts of the package, and which of them each may import. The rest imports none.
MAY_IMPORT = {
    "llm": {"llm"},
    "torch": {"torch"},
    "_server": {"_server", "llm"},
    "_cli": {"_cli", "_server", "llm"},
    "__main__": {"_cli"},
}


def wrong_includes(path, text):
    folder = max((each for each in MAY_INCLUDE if Path(path).is_relative_to(each)), key=len)
    allowed = [*MAY_INCLUDE[folder], folder.removeprefix("src/") + "/*"]
    included = OUR_INCLUDE.findall(text)
    return [name for name in included if not any(fnmatch(name, each) for each in allowed)]


def imported_modules(package, text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*parent, *module, alias.name] for alias in node.names)


def wrong_imports(path, text):
    """Only `infini.torch` may import PyTorch."""
    part = Path(path).parts[0].removesuffix(".py")
    wrong = []
    for top, *rest in imported_modules(["infini", *Path(path).parts[:-1]], text):
        is_upper_part = top == "infini" and rest and rest[0] in MAY_IMPORT
        target = rest[0] if is_upper_part else "torch" if top == "torch" else None
        if target is not None and target not in MAY_IMPORT.get(part, ()):
            wrong.append(".".join([top, *rest]))
    return wrong


def findings(check, base, files):
    assert files
    found = {str(each): check(each.relative_to(base), each.read_text()) for each in files}
    return {name: wrong for name, wrong in found.items() if wrong}


def test_includes_point_down():
    files = [*(ROOT / "include").rglob("*"), *(ROOT / "src").rglob("*")]
    sources = [each for each in files if each.suffix in (".h", ".cc", ".cpp", ".cu")]
    assert findings(wrong_includes, ROOT, sources) == {}


def test_imports_point_down():
    assert findings(wrong_imports, PACKAGE, list(PACKAGE.rglob("*.py"))) == {}


@pytest.mark.parametrize("depth", [3, 4], ids=["folders", "modules"])
def test_the_parts_of_llm_import_each_other_in_no_cycle(depth):
    modules = {
        ("infini", *path.relative_to(PACKAGE).with_suffix("").parts): path
        for path in (PACKAGE / "llm").rglob("*.py")
    }
    uses = {name[:depth]: set() for name in modules}
    for name, path in modules.items():
        for imported in imported_modules(list(name[:-1]), path.read_text()):
            uses[name[:depth]] |= {tuple(imported[:depth]), tuple(imported[:3])} & uses.keys()
        uses[name[:depth]].discard(name[:depth])
    assert sum(map(len, uses.values())) > len(uses)
    graphlib.TopologicalSorter(uses).prepare()


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("include/infini/rt/device.h", "runtime/fail.h"),
        ("src/runtime/launch.cc", "ops/kernel.h"),
        ("src/ops/slots.cc", "backends/cpu/isa.h"),
        ("src/ccl/api.cc", "ops/args/mul.h"),
        ("src/llm/preflight.cc", "ops/dispatch.h"),
        ("src/llm/engine/engine.cc", "llm/device/device.h"),
        ("src/llm/layers/mlp.cc", "llm/runner/step.h"),
        ("src/backends/cuda/blas.cc", "infini/ops.h"),
        ("src/backends/mpi/task.cc", "backends/cpu/waiting.h"),
        ("src/backends/mpi/task.cc", "../cpu/waiting.h"),
    ],
)
def test_an_include_that_points_up_or_sideways_is_found(path, header):
    assert wrong_includes(path, f'#include "{header}"') == [header]


@pytest.mark.parametrize(
    ("path", "statement"),
    [
        ("ops.py", "from . import llm"),
        ("llm/_model.py", "from .._cli import main"),
        ("llm/_model.py", "import torch"),
        ("torch/_layers.py", "from infini.llm import Model"),
    ],
)
def test_an_import_that_points_up_or_sideways_is_found(path, statement):
    assert len(wrong_imports(path, statement)) == 1
