"""The kernels that the decoder reaches. tests/sdk_backends has its results."""

import pytest
from infini.llm import Model
from support.device_models import save_bf16_model, steady_step_counts, traced_generation

pytestmark = pytest.mark.usefixtures("standin")


def test_the_command_decodes_with_fused_attention_and_the_custom_kernels(tmp_path):
    # The tokens cross into a second block.
    slots = traced_generation(save_bf16_model(tmp_path), "ascend", "Hello" * 25, 8)
    for name in ("FlashAttnVarlenFunc", "FlashAttnWithKvcache", "RmsNorm", "FusedAddRmsNorm"):
        assert slots[name] == {0}, name


def test_a_decode_step_makes_one_attention_call_a_layer(standin, tmp_path):
    steps = steady_step_counts(standin, Model.load(save_bf16_model(tmp_path), "ascend", 2), 5)
    layers, ranks = 2, 2
    assert steps["aclnnFusedInferAttentionScoreV3"] == 5 * layers * ranks
    assert steps["aclnnRmsNorm"] == 0
