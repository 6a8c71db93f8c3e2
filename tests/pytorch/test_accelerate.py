"""`infini.torch.accelerate`, against the unchanged model."""

import copy
import functools
import gc
import inspect
import pickle
import subprocess
import sys
import weakref
from collections import Counter

import pytest
import torch
import transformers
from infini import ops
from infini.torch import accelerate
from support.checkpoints import SMALL
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode
from transformers.models.llama import modeling_llama

EXPERTS = {"num_experts_per_tok": 2, "hidden_size": 72, "moe_intermediate_size": 24}
FAMILIES = {name: {} for name in ("llama", "qwen2", "qwen3", "glm", "glm4")} | {
    "qwen2_moe": EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 24},
    "qwen3_moe": EXPERTS | {"num_experts": 4, "mlp_only_layers": [0]},
    "glm4_moe": EXPERTS | {"n_routed_experts": 4},
}
KERNELS = ["linear", "rms_norm", "swiglu", "rotary_embedding", "scaled_dot_product_attention"]

TOKENS = torch.arange(2 * 37).view(2, 37) * 3 + 1
# The second prompt is padded on the left.
MASK = (torch.arange(37) >= torch.tensor([[0], [11]])).long()


def model_pair(family, dtype=torch.float32, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **SMALL | options | {"pad_token_id": 0, "initializer_range": 0.2}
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
    original, ours = model_pair(family, **FAMILIES[family])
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


def tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


def flops(function, x):
    with FlopCounterMode(display=False) as counter:
        function(x)
    return counter.get_total_flops()


def vmap(function, x):
    return torch.vmap(function)(x)


def hooked_activation(mlp, x):
    mlp.act_fn.register_forward_hook(lambda module, inputs, result: 2 * result)
    return mlp(x)


def replaced_activation(mlp, x):
    mlp.act_fn = torch.nn.ReLU()
    return mlp(x)


def sparse_weight(mlp, x):
    mlp.up_proj.weight = torch.nn.Parameter(mlp.up_proj.weight.to_sparse())
    return mlp(x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.* is deprecated")
@pytest.mark.parametrize(
    "use", [tangent, flops, vmap, hooked_activation, replaced_activation, sparse_weight]
)
@torch.no_grad()
def test_what_our_kernels_cannot_serve_works_as_before(use):
    original, ours = (model.model.layers[0].mlp for model in model_pair("llama"))
    x = torch.randn(5, SMALL["hidden_size"])
    torch.testing.assert_close(use(ours, x), use(original, x), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize(
    ("owner", "name"),
    [(modeling_llama, "apply_rotary_pos_emb"), (modeling_llama.LlamaAttention, "forward")],
    ids=["rotation", "layer"],
)
@torch.no_grad()
def test_a_patch_to_the_attention_layer_takes_effect(owner, name, wraps, monkeypatch):
    original, ours = model_pair("llama")
    before = ours(TOKENS).logits
    stock = getattr(owner, name)

    def halved(*arguments, **options):
        first, second = stock(*arguments, **options)
        return first / 2, second

    monkeypatch.setattr(owner, name, functools.wraps(stock)(halved) if wraps else halved)
    expected = original(TOKENS).logits
    assert not expected.allclose(before, atol=1e-2)
    torch.testing.assert_close(ours(TOKENS).logits, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "positions",
    [torch.arange(5, 42)[None], 2 * torch.arange(74).view(2, 37), torch.tensor([[3], [9]])],
    ids=["shared", "for each sequence", "one for all tokens"],
)
@torch.no_grad()
def test_given_positions_are_used(positions):
    original, ours = (
        model(TOKENS, MASK, position_ids=positions).logits[:, -1] for model in model_pair("llama")
    )
    torch.testing.assert_close(ours, original, rtol=0, atol=1e-4)


@torch.no_grad()
def test_too_many_positions_are_refused_as_before():
    for model in model_pair("llama"):
        with pytest.raises(RuntimeError, match="must match the size"):
            model(TOKENS[:, :5], MASK[:, :5], position_ids=torch.arange(10)[None])


def test_continuous_batching_still_works():
    def generated(model):
        results = model.generate_batch(
            [[1, 2, 3], [4, 5, 6, 7, 8]],
            transformers.GenerationConfig(max_new_tokens=4, eos_token_id=-1),
            transformers.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=32),
            progress_bar=False,
        )
        return sorted(result.generated_tokens for result in results.values())

    original, ours = map(generated, model_pair("llama"))
    assert ours == original
    assert list(map(len, ours)) == [4, 4]


@pytest.mark.full
def test_a_pickled_model_runs_in_a_new_process(tmp_path):
    original, ours = model_pair("llama")
    torch.save((ours, TOKENS, MASK, original(TOKENS, MASK).logits), tmp_path / "saved.pt")
    script = (
        "import torch; torch.set_grad_enabled(False)\n"
        "model, tokens, mask, logits = torch.load('saved.pt', weights_only=False)\n"
        "torch.testing.assert_close(model(tokens, mask).logits, logits, rtol=0, atol=1e-4)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.fixture
def no_collection():
    gc.disable()
    yield
    gc.enable()


def after_running(model):
    model.generate(TOKENS, attention_mask=MASK, max_new_tokens=2)
    return model


def undone(model):
    model.set_attn_implementation("sdpa")
    for module in model.modules():
        vars(module).pop("forward", None)
    return model


def unpickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "derive", [accelerate, after_running, undone, copy.copy, copy.deepcopy, unpickled]
)
@pytest.mark.parametrize("family", ["llama", "glm4_moe"])
@pytest.mark.usefixtures("no_collection")
def test_deleting_the_model_frees_its_weights_at_once(family, derive):
    model = model_pair(family, **FAMILIES[family])[1]
    derived = derive(model)
    weights = [weakref.ref(each) for each in (*model.parameters(), *derived.parameters())]
    del model, derived
    assert not [weight for weight in weights if weight() is not None]


@pytest.mark.slow
def test_the_first_model_of_a_process_is_freed_too():
    """The first call imports modules, which can leave frames in cycles."""
    script = (
        "import gc, weakref, infini.torch, transformers\n"
        f"config = transformers.LlamaConfig(**{SMALL})\n"
        "model = transformers.LlamaForCausalLM(config); gc.collect(); gc.disable()\n"
        "weight = weakref.ref(infini.torch.accelerate(model).lm_head.weight)\n"
        "del model; assert weight() is None"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("derive", [copy.copy, copy.deepcopy, unpickled, lambda x: x.forward])
@pytest.mark.usefixtures("no_collection")
@torch.no_grad()
def test_a_copy_or_a_method_of_a_layer_outlives_the_model(derive, calls):
    original, ours = model_pair("llama")
    derived, layer = derive(ours.model.layers[0].mlp), weakref.ref(ours.model.layers[0].mlp)
    del ours
    assert layer() is None
    x = torch.randn(5, SMALL["hidden_size"])
    torch.testing.assert_close(derived(x), original.model.layers[0].mlp(x), rtol=1e-5, atol=1e-4)
    assert calls == {"linear": 3, "swiglu": 1}


def test_a_replaced_forward_has_the_parameters_of_the_original():
    original, ours = (inspect.signature(model.lm_head.forward) for model in model_pair("llama"))
    assert list(ours.parameters) == list(original.parameters)


@pytest.mark.slow
@torch.no_grad()
def test_the_model_compiles_into_one_graph():
    original, ours = model_pair("llama")
    compiled = torch.compile(ours, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(TOKENS).logits, original(TOKENS).logits, rtol=0, atol=1e-4)


def test_another_kind_of_model_is_refused():
    with pytest.raises(ValueError, match=r"llama, qwen2.*but is a Linear"):
        accelerate(torch.nn.Linear(2, 2))
