"""`infini generate` on two simulated devices. tests/sdk_backends has the decoder's logits."""

import json

import pytest
from support.device_models import save_bf16_model, traced_generation
from support.sdks import python, python_output

pytestmark = pytest.mark.usefixtures("standin")


def test_it_decodes_on_cnnl_s_primitives_and_their_compositions(tmp_path):
    # The tokens cross into a second block.
    slots = traced_generation(save_bf16_model(tmp_path), "cambricon", "Hello" * 2, 8)
    assert set().union(*slots.values()) == {0, 7}
    for name in ("FlashAttnVarlenFunc", "FlashAttnWithKvcache", "FusedAddRmsNorm"):
        assert slots[name] == {7}, name


def test_a_chip_without_bfloat16_decodes_in_the_other_dtypes(tmp_path):
    command = ["-m", "infini", "generate", "Hi", "--model", save_bf16_model(tmp_path), "--raw"]
    command += ["--device=cambricon", "--tp=2", "--max-new-tokens=3", "--json"]
    refused = python(*command, STANDIN_MLU="MLU370-X8")
    assert refused.returncode != 0
    assert "bfloat16" in refused.stderr
    assert "Traceback" not in refused.stderr
    for dtype in ("float16", "float32"):
        output = python_output(*command, f"--dtype={dtype}", STANDIN_MLU="MLU370-X8")
        assert len(json.loads(output)["token_ids"]) == 3
