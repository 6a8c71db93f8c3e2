"""The build against releases of CANN that lack a library or a call."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ATTENTION = "fused_infer_attention_score_v"


def configure(standin, folder, *absent):
    """Beside a CANN without the files whose names hold one of `absent`."""
    for part in ("include", "include/aclnnop", "lib64"):
        (folder / "cann" / part).mkdir(parents=True)
        for file in (standin.folder.parent / part).iterdir():
            if file.name != "aclnnop" and not any(name in file.name for name in absent):
                (folder / "cann" / part / file.name).symlink_to(file)
    (folder / "cann/lib64/libopapi.so").symlink_to(standin.folder / "libopapi_math.so")
    options = ["WITH_ASCEND=ON", "BUILD_ASCEND_CUSTOM=OFF", "CMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, *(f"-D{x}" for x in options)]
    environment = os.environ | {"ASCEND_HOME_PATH": str(folder / "cann")}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def assert_compiles(folder, source):
    entries = json.loads((folder / "compile_commands.json").read_text())
    [entry] = [x for x in entries if x["file"].endswith(f"ascend/operators/{source}")]
    subprocess.run(f"{entry['command']} -fsyntax-only", shell=True, check=True, cwd=folder)


def test_an_older_release(standin, tmp_path):
    absent = f"{ATTENTION}4", f"{ATTENTION}5", "grouped_matmul", "inplace_add", "opapi_transformer"
    process = configure(standin, tmp_path, *absent)
    assert "optional calls: FusedInferAttentionScoreV3\n" in process.stdout
    rules = (tmp_path / "build.ninja").read_text()
    assert ("opapi_" in rules, "opapi" in rules) == (False, True)
    assert_compiles(tmp_path, "fused_attention.cc")
    assert_compiles(tmp_path, "rows.cc")


def test_a_later_release(standin, tmp_path):
    process = configure(standin, tmp_path, f"{ATTENTION}3", f"{ATTENTION}4")
    assert "optional calls: FusedInferAttentionScoreV5, grouped_matmul_v4" in process.stdout
    assert "libopapi.so" not in (tmp_path / "build.ninja").read_text()
    assert_compiles(tmp_path, "fused_attention.cc")


@pytest.mark.full
def test_a_release_without_fused_attention_is_named(standin, tmp_path):
    process = configure(standin, tmp_path, ATTENTION)
    assert process.returncode != 0
    assert f"aclnn_{ATTENTION}3.h" in process.stderr
