"""Code for a newer processor stays inside the library that is chosen for that processor."""

import platform
import re

import pytest

pytestmark = pytest.mark.slow

# Every instruction with a VEX or EVEX prefix that a compiler emits for vectors starts with "v".
AVX_INSTRUCTION = re.compile(r":\tv[a-z]")


def test_each_kernel_library_exports_only_its_entry_point(run, prefix):
    libraries = sorted(prefix.glob("lib/infini/libinfini-cpu-*.so"))
    assert libraries
    for library in libraries:
        symbols = run("nm", "--dynamic", "--defined-only", "--portability", library).splitlines()
        assert [line.split()[:2] for line in symbols] == [["infini_backend", "D"]], library.name


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX is an x86 extension")
def test_only_the_avx_libraries_hold_avx_instructions(run, prefix):
    libraries = [*prefix.glob("*.so"), *prefix.glob("lib/*.so.*"), *prefix.glob("lib/infini/*.so")]
    holders = {
        library.name
        for library in libraries
        if AVX_INSTRUCTION.search(run("objdump", "--disassemble", "--no-show-raw-insn", library))
    }
    wide = [*prefix.glob("lib/infini/*-cpu-avx*.so"), *prefix.glob("lib/infini/*-cpu-amx.so")]
    assert holders == {library.name for library in wide}
    assert "libinfini-cpu-avx2.so" in holders
