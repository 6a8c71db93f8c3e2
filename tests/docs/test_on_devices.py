"""The commands that a platform's page starts with, on its stand-in."""

import subprocess
import sys

import pytest
from support.pages import BLOCKS, commands_of

pytestmark = pytest.mark.usefixtures("standin")


def test_the_first_commands_run(device, tmp_path):
    from support.checkpoints import REAL_MODEL
    from support.device_models import save_bf16_model

    # A folder comes before the hub. A stand-in would take minutes over the real model's answer.
    save_bf16_model(tmp_path / REAL_MODEL, max_position_embeddings=32)
    [block] = [block for block in BLOCKS if (block.mark, block.argument) == ("on", device)]
    printed = {}
    for program, *words in commands_of(block.code):
        # The self-test has a run of its own on each stand-in.
        if program == "infini" and words[0] != "selftest":
            command = [sys.executable, "-m", program, *words]
            printed[words[0]] = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert device in printed["doctor"]
    assert printed["generate"].strip()
