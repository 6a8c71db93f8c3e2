"""NVIDIA and MetaX in one installation. `make test-gpu-emulated` runs this once both are built."""

import os
import shutil
import subprocess
import sys

import pytest

ADD_ON_CUDA = """
import numpy as np
from infini import ops, rt
x = rt.Tensor.from_dlpack(np.ones(4, np.float32)).to("cuda")
ops.add(x, x, x)
print(x.device, x.numpy().sum(), rt.device_count("nvidia"), rt.device_count("metax"))
"""


@pytest.mark.parametrize(
    ("hidden", "expected"),
    [("CUDA_VISIBLE_DEVICES", "metax:0 8.0 0 2"), ("MACA_VISIBLE_DEVICES", "nvidia:0 8.0 2 0")],
)
def test_cuda_means_the_one_that_has_a_device(standin, tmp_path, hidden, expected):
    for vendor in ("nvidia", "metax"):
        shutil.copytree(standin.folder.parents[1] / vendor / "lib", tmp_path, dirs_exist_ok=True)
    folders = f"{tmp_path}:{standin.folder}"
    env = os.environ | {"LD_LIBRARY_PATH": folders, "STANDIN_DEVICES": "2", hidden: ""}
    output = subprocess.check_output([sys.executable, "-c", ADD_ON_CUDA], env=env, text=True)
    assert output.strip() == expected
