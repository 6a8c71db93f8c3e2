"""An old compiler is refused while configuring. Real ones pose as old through their macros."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import require_system_package

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGES = {"g++": "g++", "clang++-14": "clang-14"}


@pytest.fixture
def refusal(tmp_path):
    def configure(compiler, *flags):
        require_system_package(shutil.which(compiler), PACKAGES[compiler])
        options = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_CXX_FLAGS={' '.join(flags)}"]
        result = subprocess.run(
            ["cmake", "-S", ROOT, "-B", tmp_path / "build", *options],
            capture_output=True,
            text=True,
        )
        assert result.returncode != 0
        return " ".join(result.stderr.split())

    return configure


@pytest.mark.parametrize(
    ("compiler", "macro", "name", "minimum"),
    [("g++", "__GNUC__", "GCC", 11), ("clang++-14", "__clang_major__", "Clang", 14)],
)
def test_an_old_compiler_is_refused(refusal, compiler, macro, name, minimum):
    message = refusal(compiler, f"-U{macro}", f"-D{macro}={minimum - 1}")
    assert f"needs {name} {minimum} or later" in message
    assert f"{compiler} is {name} {minimum - 1}." in message


def test_clang_with_an_old_standard_library_is_refused(refusal, tmp_path):
    (tmp_path / "bit").touch()
    assert "needs the libstdc++ of GCC 11 or later" in refusal("clang++-14", f"-I{tmp_path}")
