"""A user's mypy finds the stubs of this installation, editable or not, and they fit the calls."""

import re
import subprocess
import sys

import pytest
from infini import ops

PROGRAM = """\
import infini
from infini import ccl, ops, rt

x = rt.Tensor(8)
ops.gelu(x, x)
ops.gelu(x, out=x)
ops.Gelu(x, out=x)(x, x, approximate="tanh")
ops.rms_norm(x, x, x, eps=1e-5)
ops.embedding(x, x, max_norm=1.0, out=x)
ops.flash_attn_varlen_func(x, x, x, x, x, 1, 1, x, causal=True)
ops.flash_attn_with_kvcache(x, x, x, x, cache_seqlens=1)
ops.flash_attn_with_kvcache(x, x, x, x, cache_seqlens=x)
ops.rms_nrom(x, x, x)  # wrong
ops.RmsNrom(x, x, x)  # wrong
ops.rms_norm(x, x, x, epsilon=1e-5)  # wrong
ops.Add(x, x, x)(x, x, x, stream=0)  # wrong
rt.device_cuont("cpu")  # wrong
ccl.Communicator.init_al(["cpu"])  # wrong
infini.set_num_threads("2")  # wrong
"""
WITH_ATEN = """\
ops.linalg_det(x, x)
ops.linalg_det(x, "out")  # wrong
"""


@pytest.mark.slow
def test_mypy_flags_exactly_the_wrong_calls(tmp_path):
    program = PROGRAM + WITH_ATEN * hasattr(ops, "linalg_det")
    (tmp_path / "user.py").write_text(program)
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = enumerate(program.splitlines(), 1)
    wrong = {f"user.py:{number}" for number, line in lines if line.endswith("# wrong")}
    found = set(re.findall(r"^(\S+): error", result.stdout, re.MULTILINE))
    assert found == wrong, result.stdout + result.stderr
