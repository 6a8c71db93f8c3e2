"""Each code block of the manual runs as written, or its mark says what is checked instead."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import infini._core
import infini.ops
import pytest
from support.mpi import require_mpi
from support.pages import BLOCKS, ROOT, Block, find_excerpt

from benchmarks.hosts import launcher_command

PREFIX = Path(infini._core.__file__).parent
REFERENCE = "docs/operators.md"
COMPILERS = {"c": "cc -std=c11", "cpp": "c++ -std=c++17"}
INTERPRETERS = {"python": "python", "sh": "bash -euo pipefail"}
RUNNING_MARKS = ("", "under", "continues")
MARKS_WITH_ARGUMENT = ("under", "from", "on", "not run:")
# These take minutes, or change the environment. tests/install runs the builds.
BUILD_COMMAND = re.compile(r"^[^#\n]*(\bpip install|\bmake\b|\.ci/run|cmake -S \. )", re.MULTILINE)
# Under Make, it starts every compiler at once.
UNBOUNDED_JOBS = re.compile(r"""\b(make|cmake|ninja)\b.* (-j|--parallel)(?! ?["$\d])""")


@dataclass
class Sample:
    """A block, with those that continue it and the output that is shown for them."""

    name: str
    language: str
    launcher: str
    code: str
    outputs: list = field(default_factory=list)

    def uses(self, pattern):
        return re.search(pattern, f"{self.launcher}\n{self.code}")


def is_build(block):
    return block.language == "sh" and BUILD_COMMAND.search(block.code)


def is_run(block):
    if is_build(block):
        return False
    return block.mark in RUNNING_MARKS and block.language in COMPILERS | INTERPRETERS


def gather_samples():
    samples, latest = [], {}
    for block in BLOCKS:
        key = block.page, block.language
        if block.mark == "output":
            samples[-1].outputs.append(block.code)
        elif is_run(block) and block.mark == "continues":
            samples.remove(latest[key])
            samples.append(latest[key])
            latest[key].code += block.code
        elif is_run(block):
            latest[key] = Sample(str(block), block.language, block.argument, block.code)
            samples.append(latest[key])
    return samples


def case_of(sample):
    quick = sample.language == "python" and not sample.uses("torch|mpirun|Model")
    return pytest.param(sample, id=sample.name, marks=() if quick else pytest.mark.slow)


def marked(mark):
    return [block for block in BLOCKS if block.mark == mark]


def fault_of(block, before):
    if bool(block.argument) != (block.mark in MARKS_WITH_ARGUMENT):
        return "its mark lacks an argument, or has one too many"
    if UNBOUNDED_JOBS.search(block.code):
        return "it sets no limit to the build's jobs"
    if block.mark == "output":
        return None if is_run(before) and before.page == block.page else "it follows no sample"
    if block.mark in ("from", "on", "not run:") or is_run(block) or block.page == REFERENCE:
        return None
    return "it is a build or cannot be run, and no mark says so"


def test_every_block_is_accounted_for():
    faults = {str(block): fault_of(block, BLOCKS[index - 1]) for index, block in enumerate(BLOCKS)}
    assert not {block: fault for block, fault in faults.items() if fault}


@pytest.mark.parametrize(
    ("language", "code", "mark", "argument"),
    [
        ("sh", "pip install .", "", ""),
        ("sh", "make test", "continues", ""),
        ("sh", "cmake --build build --parallel", "not run:", "a build"),
        ("sh", "make -j all", "not run:", "a build"),
        ("sh", "true", "not run:", ""),
        ("sh", "true", "skip", ""),
        ("text", "3", "", ""),
    ],
)
def test_a_faulty_block_is_found(language, code, mark, argument):
    assert fault_of(Block("README.md", 1, language, code, mark, argument), before=None)


@pytest.fixture
def checkout(tmp_path):
    """It looks like the source folder, and what a sample writes stays out of that."""
    for entry in ROOT.iterdir():
        if entry.name not in ("build", "dist"):
            (tmp_path / entry.name).symlink_to(entry)
    return tmp_path


def script_for(sample, source):
    if sample.launcher.startswith("torchrun"):
        return f"{sample.launcher} {source}"
    if sample.language in INTERPRETERS:
        return f"{sample.launcher} {INTERPRETERS[sample.language]} {source}"
    library = PREFIX / "lib"
    paths = shlex.join([f"-I{PREFIX / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}"])
    return (
        f"{COMPILERS[sample.language]} -Wall -Wextra -Wpedantic -Werror {source} -o sample {paths} "
        f"-linfiniccl -linfiniops -linfinirt -pthread && {sample.launcher} ./sample"
    )


@pytest.mark.parametrize("sample", list(map(case_of, gather_samples())))
def test_a_sample_runs(sample, checkout):
    if sample.uses("HuggingFaceTB/"):
        from support.checkpoints import require_real_model

        require_real_model()
    if sample.name.startswith("docs/aten.md") and (absence := infini._core.aten_absence()):
        pytest.skip(absence)
    source = f"sample.{sample.language.replace('python', 'py')}"
    (checkout / source).write_text(sample.code, encoding="utf-8")
    script = script_for(sample, source)
    if sample.uses("mpirun"):
        require_mpi("openmpi")
        launcher = shlex.join(map(str, launcher_command("openmpi")))
        script = f'mpirun() {{ {launcher} "$@"; }}; export -f mpirun; {script}'

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=checkout,
        env=os.environ | {"PATH": path},
        input="Name a colour.\n",
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    commented = re.findall(r"^ *print\(.*\)  # (.*\n)", sample.code, re.MULTILINE)
    for output in sample.outputs + commented:
        assert f"\n{output}" in f"\n{result.stdout}\n{result.stderr}"


@pytest.mark.parametrize("block", marked("from"), ids=str)
def test_an_excerpt_stands_in_its_file(block):
    source = (ROOT / block.argument).read_text(encoding="utf-8")
    for paragraph in block.code.split("\n\n"):
        assert find_excerpt(paragraph, source), paragraph


def test_the_reference_shows_the_signatures_of_the_functions():
    shown = {}
    for block in BLOCKS:
        if block.page == REFERENCE:
            for signature in re.findall(r"\w+\((?:[^()]|\(.*?\))*\)", " ".join(block.code.split())):
                shown.setdefault(signature.partition("(")[0], []).append(signature)
    assert sorted(shown) == [name for name in infini.ops.__all__ if name.islower()]
    for name, signatures in shown.items():
        lines = getattr(infini.ops, name).__doc__.partition("\n\n")[0].splitlines()
        assert set(signatures) == {line.partition(", *")[0] + ")" for line in lines}
