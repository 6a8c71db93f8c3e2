"""Programs in C and C++ build against the installed package with plain link lines."""

from pathlib import Path

import pytest
from infini import _core
from support.examples import EXAMPLES, OUTPUTS

pytestmark = pytest.mark.slow


def test_example_builds_as_cpp17_with_a_plain_link_line(build_and_run):
    libraries = ["-linfiniccl", "-linfiniops", "-linfinirt", "-pthread"]
    output = build_and_run("c++", "-std=c++17", EXAMPLES / "cpp/tensor_parallel.cc", *libraries)
    assert output.splitlines() == OUTPUTS["cpp/tensor_parallel"]


def test_collectives_build_as_c11(build_and_run):
    source = Path(__file__).with_name("all_gather.c")
    assert build_and_run("cc", "-std=c11", source, "-linfiniccl").splitlines() == [
        "42",
        "invalid argument",
        "infinicclAllGather: sendbuff must not be null",
    ]


def test_c_example_reduces_across_processes(build_and_run):
    source = EXAMPLES / "c/all_reduce.c"
    lines = build_and_run("cc", "-std=c11", source, "-linfiniccl").splitlines()
    assert sorted(lines) == OUTPUTS["c/all_reduce"]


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
