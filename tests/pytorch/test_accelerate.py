"""`infini.torch.accelerate`, against the unchanged model."""

import copy
from collections import Counter

import pytest
import torch
import transformers
from infini import ops
from infini.torch import accelerate
from support.checkpoints import SMALL

FAMILIES = ["llama", "qwen2", "qwen3", "glm", "glm4"]
KERNELS = ["linear", "rms_norm", "swiglu", "scaled_dot_product_attention"]

TOKENS = torch.arange(2 * 37).view(2, 37) * 3 + 1
# The second prompt is padded on the left.
MASK = (torch.arange(37) >= torch.tensor([[0], [11]])).long()


def model_pair(family, dtype=torch.float32, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **SMALL, pad_token_id=0, initializer_range=0.2, **options
    )
    original = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    return original, accelerate(copy.deepcopy(original))


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()
    for name in KERNELS:
        kernel = getattr(ops, name)
        monkeypatch.setattr(ops, name, lambda *a, n=name, k=kernel: (counts.update([n]), k(*a)))
    return counts


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_logits_and_generation_agree(family, calls):
    original, ours = model_pair(family)
    torch.testing.assert_close(ours(TOKENS).logits, original(TOKENS).logits, rtol=0, atol=1e-4)
    assert set(calls) == set(KERNELS)
    for cache in ("dynamic", "static"):
        options = {"attention_mask": MASK, "max_new_tokens": 6, "cache_implementation": cache}
        assert ours.generate(TOKENS, **options).equal(original.generate(TOKENS, **options))


@torch.no_grad()
def test_a_sliding_window_is_kept():
    original, ours = model_pair(
        "qwen2", use_sliding_window=True, sliding_window=5, max_window_layers=0
    )
    torch.testing.assert_close(ours(TOKENS).logits, original(TOKENS).logits, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_16_bit_logits_are_as_near_the_exact_ones_as_the_originals(dtype):
    original, ours = model_pair("llama", dtype)
    exact = copy.deepcopy(original).float()(TOKENS).logits
    ours_error, their_error = ((model(TOKENS).logits - exact).norm() for model in (ours, original))
    assert ours_error < 1.2 * their_error


def test_gradients_come_from_the_original_code(calls):
    original, ours = model_pair("glm4")
    for model in (original, ours):
        model(TOKENS, labels=TOKENS).loss.backward()
    assert not calls
    for mine, theirs in zip(ours.parameters(), original.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, theirs.grad)


@torch.no_grad()
def test_autocast_runs_the_original_code(calls):
    original, ours = model_pair("llama")
    with torch.autocast("cpu"):
        assert ours(TOKENS).logits.equal(original(TOKENS).logits)
    assert not calls


@torch.no_grad()
def test_weights_stay_the_models_own(tmp_path):
    original, ours = model_pair("llama")
    assert list(ours.state_dict()) == list(original.state_dict())
    changed = {name: 2 * weight for name, weight in original.state_dict().items()}
    twin = copy.deepcopy(accelerate(ours))
    twin.load_state_dict(changed)
    twin.save_pretrained(tmp_path)
    reloaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert reloaded.config._attn_implementation == "sdpa"
    torch.testing.assert_close(twin(TOKENS).logits, reloaded(TOKENS).logits, rtol=0, atol=1e-2)
    torch.testing.assert_close(ours(TOKENS).logits, original(TOKENS).logits, rtol=0, atol=1e-4)


def test_another_kind_of_model_is_refused():
    with pytest.raises(ValueError, match=r"llama, qwen2.*but is a Linear"):
        accelerate(torch.nn.Linear(2, 2))
