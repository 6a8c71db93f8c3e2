import shutil
import subprocess
from pathlib import Path

import pytest
from infini import _core
from support import require_system_package

PACKAGE_OF_TOOL = {"c++": "g++", "cc": "gcc", "nm": "binutils", "objdump": "binutils"}
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


@pytest.fixture(scope="session")
def prefix():
    """Where the package's headers and libraries are installed."""
    return Path(_core.__file__).parent


@pytest.fixture(scope="session")
def run():
    """Runs a program that must succeed, and returns what it printed."""

    def run_program(program, *arguments, **options):
        if program in PACKAGE_OF_TOOL:
            require_system_package(shutil.which(program), PACKAGE_OF_TOOL[program])
        result = subprocess.run(
            [program, *arguments], capture_output=True, text=True, timeout=300, **options
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_program


@pytest.fixture
def build_and_run(run, prefix, tmp_path):
    def build(compiler, *arguments):
        library, program = prefix / "lib", tmp_path / "program"
        paths = [f"-I{prefix / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}"]
        run(compiler, *STRICT, *paths, *arguments, "-o", program)
        return run(program)

    return build
