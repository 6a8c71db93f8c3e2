"""Programs, binaries and stored data that follow the manual keep working."""

import os
import pickle
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from infini import ops, rt

from surface import libraries
from surface.parts import RECORDS
from surface.record import FOLDER

# What the loadable libraries and the Python module export, to us alone.
ENTRY_POINTS = {
    "libinfini-backend-cpu": r"infini_backend|infini::cpu::.*",
    "libinfini-backend-torch": r"infini_backend|infini_aten_table",
    "libinfini-limits": r"copy_memory|multiply_add|read_memory",
    "libinfini": r"infini_backend",
    "_core": r"PyInit__core",
}


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_what_is_recorded_still_holds(record):
    assert record.broken(FOLDER) == [], "a break: see docs/compatibility.md"


@pytest.mark.parametrize("library", libraries.core_libraries(), ids=lambda path: path.name)
def test_a_library_exports_only_its_own_symbols_and_each_has_a_version(library):
    assert [x for x in libraries.symbols(library) if "infini" not in x.name or not x.version] == []


def test_loadable_libraries_export_only_their_entry_points():
    prefix = libraries.PREFIX
    for library in [*prefix.glob("_core*.so"), *prefix.glob("lib/infini/libinfini-*.so")]:
        allowed = next(x for start, x in ENTRY_POINTS.items() if library.name.startswith(start))
        names = {symbol.name for symbol in libraries.symbols(library) if not symbol.weak}
        # Tables of classes are not always weak.
        names = {name for name in names if not name.startswith(("typeinfo ", "vtable "))}
        assert names, library.name
        assert [name for name in names if not re.fullmatch(allowed, name)] == [], library.name


def test_a_users_program_builds_runs_and_needs_nothing_private(tmp_path):
    sources = [Path(__file__).with_name(name) for name in ("user_program.cc", "layouts.cc")]
    program = tmp_path / "program"
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), f"-I{libraries.PREFIX / 'include'}"]
    folder = libraries.PREFIX / "lib"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    if "_GLIBCXX_USE_CXX11_ABI=0" in "".join(map(Path.read_text, folder.glob("cmake/*/*.cmake"))):
        flags.append("-D_GLIBCXX_USE_CXX11_ABI=0")
    command = [*compiler, *flags, *sources, "-linfiniops", "-linfinirt", "-o", program]
    for step in (command, [program]):
        result = subprocess.run(step, capture_output=True, text=True)
        assert result.returncode == 0, f"This is a break of the C++ API:\n{result.stderr}"
    needed = libraries.symbols(program, "--undefined-only")
    assert {x.version for x in needed if "infini::" in x.name} == {"INFINI_1"}


def test_pickles_name_only_what_is_public_and_stored_ones_load():
    pickles = {
        b"cinfini.rt\nDevice\n(Vcpu:1\ntR.": rt.Device("cpu:1"),
        b"cinfini.ops\nrms_norm\n.": ops.rms_norm,
        b"cinfini.ops\nRmsNorm\n.": ops.RmsNorm,
    }
    for stored, value in pickles.items():
        assert pickle.loads(stored) == value
        assert b"infini._" not in pickle.dumps(value)
