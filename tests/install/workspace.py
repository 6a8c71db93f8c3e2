"""A folder outside the checkout, where commands run as they would for a new user."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import require_system_package
from support.examples import EXAMPLES, OUTPUTS

ROOT = Path(__file__).parents[2]

# Settings that could lend a build or a program something that a new user lacks.
_WITHHELD = re.compile(r"(CMAKE(?!_BUILD_PARALLEL)|INFINI|PYTEST|PYTHON|SKBUILD|LD_|VIRTUAL_ENV).*")
_RUNTIMES = re.compile(r"(lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+)|ld-linux[\w-]*)\.so\.\d+")
# Only optional backends may link anything else.
_CORE = re.compile(r"_core\..*|libinfini(\w+-stack|-backend-cpu|-(limits-)?cpu-\w+)\.so.*")


class Workspace:
    def __init__(self, folder, c_compiler, cxx_compiler, package):
        require_system_package(shutil.which(cxx_compiler), package)
        self.folder = folder
        (folder / "tmp").mkdir()
        path = [each for each in os.get_exec_path() if not Path(each).is_relative_to(ROOT)]
        self.environment = {
            **{name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)},
            "PATH": os.pathsep.join(path),
            "TMPDIR": str(folder / "tmp"),
            "CC": c_compiler,
            "CXX": cxx_compiler,
        }
        if shutil.which("ccache"):
            # With the same relative paths, a source is compiled once for these and `make build`.
            self.environment |= {
                "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
                "CCACHE_BASEDIR": str(folder),
                "CCACHE_DEPEND": "1",
                "SKBUILD_BUILD_DIR": "build/dev",
            }

    def run(self, *command, status=0, **environment):
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def new_venv(self, name, *requirements):
        """Returns its folder of programs."""
        programs = self.folder / name / "bin"
        self.run(sys.executable, "-m", "venv", programs.parent)
        self.run(programs / "pip", "install", "--no-compile", *requirements)
        return programs

    def prefix_of(self, programs):
        code = "import infini; print(infini.get_prefix())"
        return Path(self.run(programs / "python", "-c", code).strip())

    def check_generate(self, programs):
        """The main job gives the answer of a NumPy reference, with no PyTorch to be had."""
        self.run(programs / "python", "-c", "import torch", status=1)
        model = programs.parent / "model"
        script = Path(__file__).with_name("small_model.py")
        prompt, answer = json.loads(self.run(programs / "python", script, model))
        assert len(set(answer)) > len(answer) // 2, "a model that repeats itself shows little"
        options = ["--tp", "2", "--temperature", "0", "--max-new-tokens", str(len(answer))]
        command = [programs / "infini", "generate", "--model", model, *options, " ".join(prompt)]
        assert self.run(*command, HF_HUB_OFFLINE="1").split() == answer

    def build_project(self, cmake, source, prefix):
        """Builds a copy of a user's project, and returns the build folder."""
        copy = shutil.copytree(source, self.folder / "projects" / source.name)
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"]
        self.run(cmake, "-S", copy, "-B", copy / "build", *options)
        self.run(cmake, "--build", copy / "build")
        return copy / "build"

    def check_examples(self, cmake, prefix):
        languages = {Path(example).parent for example in OUTPUTS}
        builds = {each: self.build_project(cmake, EXAMPLES / each, prefix) for each in languages}
        for example, expected in OUTPUTS.items():
            program = builds[Path(example).parent] / Path(example).name
            # Nothing to find Python or a library with. The loader names the files that it starts.
            result = subprocess.run(
                program, env={"PATH": "", "LD_DEBUG": "libs"}, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stderr
            assert sorted(result.stdout.splitlines()) == expected
            loaded = {Path(path) for path in re.findall(r"calling init: (.+)", result.stderr)}
            ours = {path for path in loaded if path.name.startswith("libinfini")}
            assert "libinfini-backend-cpu.so" in {path.name for path in ours}
            assert all(path.resolve().is_relative_to(prefix) for path in ours), ours
            assert not [path for path in loaded if "python" in path.name]

    def check_libraries(self, prefix):
        """The core needs only the runtimes, and no library looks where it was built."""
        libraries = [path for path in prefix.rglob("*.so*") if path.read_bytes()[:4] == b"\x7fELF"]
        core = {path.name for path in libraries if _CORE.fullmatch(path.name)}
        assert {"libinfiniops-stack.so.1", "libinfini-backend-cpu.so"} < core
        for library in libraries:
            dynamic = self.run("readelf", "--dynamic", library, LC_ALL="C")
            needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
            paths = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic)
            folders = [folder for path in paths for folder in path.split(":")]
            fixed = [Path(folder) for folder in folders if not folder.startswith("$ORIGIN")]
            if library.name in core:
                assert all(map(_RUNTIMES.fullmatch, needed - core)), (library, needed)
                assert not fixed, library
            for folder in fixed:
                assert folder.is_absolute(), library
                assert not {self.folder, ROOT} & {folder, *folder.parents}, library
