"""What `quantize="int4"` holds."""

import pytest
from infini.llm import Model, _families, _widths
from infini.llm._files.settings import Settings
from infini.llm._files.stored import StoredTensor, stacked
from support.checkpoints import random_tokens, save_family

from benchmarks.llm import random_checkpoint


@pytest.mark.parametrize("family", ["llama", "phi3"])
def test_the_rounding_is_the_same_on_any_ranks(tmp_path, family):
    save_family(tmp_path, family, head_dim=20, intermediate_size=70)
    tokens = random_tokens(50)
    exact = Model.load(tmp_path).logits(tokens)
    alone, *shared = (
        Model.load(tmp_path, tp=tp, quantize="int4").logits(tokens) for tp in (1, 2, 3)
    )
    for logits in shared:
        assert (logits - alone).std() < 0.2 * (alone - exact).std()


def formats_of(config, platform="cpu"):
    stack = _families.describe(Settings("config", config))
    tensors = {name: stacked([StoredTensor(each.shape)]) for name, each in stack.tensors.items()}
    if stack.tied_head:
        del tensors[stack.head.name]
    _widths.widen(stack, tensors, platform)
    matrices = {name: tensor for name, tensor in tensors.items() if len(tensor.shape) == 2}
    extra = sum(
        (int(own.format[3:]) - 4) * own.rows * tensor.shape[1]
        for tensor in matrices.values()
        for own in tensor.roundings[1:]
    )
    count = sum(tensor.rows * tensor.shape[1] for tensor in matrices.values())
    formats = {name: tensor.roundings[-1].format for name, tensor in matrices.items()}
    return formats, 4.5 + extra / count


@pytest.mark.parametrize("platform", ["cpu", "ascend"])
@pytest.mark.parametrize(
    "config",
    [
        random_checkpoint.LLAMA_1B,
        random_checkpoint.LLAMA_1B | {"num_key_value_heads": 32},
        random_checkpoint.LLAMA_1B | {"num_hidden_layers": 2},
        random_checkpoint.LLAMA_1B | {"model_type": "phi3", "rope_scaling": None},
        random_checkpoint.QWEN3_5_08B,
        random_checkpoint.QWEN3_30B_FOUR_LAYERS,
    ],
)
def test_no_model_takes_more_than_five_bits(config, platform):
    assert 4.5 <= formats_of(config, platform)[1] < 5


def test_keys_values_and_the_head_get_more_bits():
    formats, _ = formats_of(random_checkpoint.LLAMA_1B)
    at = "model.layers.9"
    assert formats[f"{at}.self_attn.v_proj.weight"] == "int8"
    assert formats["model.embed_tokens.weight"] == "int5"
    assert formats[f"{at}.mlp.up_proj.weight"] == "bell4"
