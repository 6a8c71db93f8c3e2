"""What a user's build or environment names: variables, options, headers and CMake targets."""

import re
from pathlib import Path

import infini

_ROOT = Path(__file__).parents[2]
# For this project's own tests and headers.
_PRIVATE = {"INFINI_DEVELOPER", "INFINI_DEVICE_ROOT", "infini/error.h", "infini/export.h"}


def _found(pattern, folder, *globs):
    paths = [path for glob in globs for path in folder.glob(glob)]
    return {name for path in paths for name in re.findall(pattern, path.read_text())}


def _variables():
    in_cpp = _found(r'EnvironmentText\("(INFINI\w+)"', _ROOT, "src/**/*.cc", "src/**/*.h")
    return in_cpp | _found(r'(?:environ\S*|getenv\()"(INFINI\w+)"', _ROOT, "python/**/*.py")


def _options():
    def found(pattern):
        globs = ("CMakeLists.txt", "cmake/*.cmake", "src/**/CMakeLists.txt", "src/**/*.cmake")
        return _found(pattern, _ROOT, *globs)

    vendors = _ROOT.glob("src/backends/cuda/vendors/*.cmake")
    options = {
        *found(r"\boption\((\w+)"),
        *found(r"\bset\((\w+) \S+\s+CACHE (?!INTERNAL)"),
        *found(r"\bDEFINED (INFINI_RT_\w+)"),
        *found(r"\bSOC_(?:VERSION|PROBE)\w*"),
        *(f"WITH_{name}" for name in found(r"\binfini_(?:platform|extension)\((\w+)")),
        *(f"{name}_COMPILER" for name in found(r"\binfini_extension\((\w+) mpi\)")),
        *(f"{x.stem.upper()}_ARCH" for x in vendors if "architectures(" in x.read_text()),
    }
    return {name for name in options if not name.startswith("CMAKE_")}


def _targets(prefix):
    for path in prefix.glob("lib/cmake/*/*Config.cmake"):
        for target in re.findall(r"add_library\((\w+::\w+)", path.read_text()):
            yield f"{path.parent.name} with {target}"


def lines():
    prefix = Path(infini.get_prefix())
    include = prefix / "include"
    kinds = {
        "environment variable": _variables(),
        "CMake option": _options(),
        "CMake package": _targets(prefix),
        "header": (path.relative_to(include).as_posix() for path in include.glob("*/*.h")),
        "library": (path.stem.removeprefix("lib") for path in prefix.glob("lib/*.so")),
    }
    return [f"{kind} {x}" for kind, names in kinds.items() for x in sorted({*names} - _PRIVATE)]
