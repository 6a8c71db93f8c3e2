"""Programs in C and C++ build against the installed package, and run without Python."""

from pathlib import Path

import pytest
from infini import _core

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "cpp"
EXAMPLE_OUTPUT = "rank 0: 10 -3 10\nrank 1: 10 -3 10\n"


def test_example_builds_through_find_package(run, prefix, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_STANDARD=17"]
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, *options)
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "tensor_parallel") == EXAMPLE_OUTPUT
    assert run(tmp_path / "device_all_reduce") == "cpu:0: 3.0\ncpu:1: 3.0\n"


def test_example_builds_as_cpp17_with_a_plain_link_line(build_and_run):
    libraries = ["-linfiniccl", "-linfiniops", "-linfinirt", "-pthread"]
    output = build_and_run("c++", "-std=c++17", EXAMPLE / "tensor_parallel.cc", *libraries)
    assert output == EXAMPLE_OUTPUT


def test_collectives_build_as_c11(build_and_run):
    source = Path(__file__).with_name("all_gather.c")
    assert build_and_run("cc", "-std=c11", source, "-linfiniccl").splitlines() == [
        "42",
        "invalid argument",
        "infinicclAllGather: sendbuff must not be null",
    ]


def test_c_example_reduces_across_processes(build_and_run):
    source = EXAMPLE.with_name("c") / "all_reduce.c"
    lines = build_and_run("cc", "-std=c11", source, "-linfiniccl").splitlines()
    assert sorted(lines) == [f"rank {rank}: 4 6 14" for rank in range(4)]


@pytest.mark.skipif(bool(_core.aten_absence()), reason="needs the ATen backend")
def test_aten_operators_run_from_cpp17(build_and_run):
    source = Path(__file__).with_name("aten_operators.cc")
    assert build_and_run("c++", "-std=c++17", source, "-linfiniops", "-linfinirt").splitlines() == [
        "slots: 8",
        "det: 2",
        "abs: 1 2 3 4",
        "tril: 1 0 3 -4",
        "clamp: 1 -1 2.5 -1",
        "pow: 1 4 9 16",
        "index: -2 1 -4 3",
        "sin: out must have shape [2, 2], but has shape [4]",
        "sin: implementation_index must be one of [8] on cpu, but is 0",
        "untouched: -2 1 -4 3",
    ]
