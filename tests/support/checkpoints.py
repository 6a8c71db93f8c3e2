"""Small random checkpoints, and Transformers as the reference for them."""

import copy
import functools
import json
import os

import huggingface_hub
import numpy as np
import pytest
import tokenizers
import torch

from support.chatglm import save_as_chatglm

FAMILIES = ["llama", "qwen2", "qwen3", "glm", "glm4", "chatglm"]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE_4 = "ibm-granite/granite-4.0-350m"
GRANITE_EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct"

# No size divides evenly among 2, 3 and 4 ranks.
SMALL = {
    "hidden_size": 54,
    "intermediate_size": 139,
    "num_hidden_layers": 2,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 16,
    "vocab_size": 263,
    "max_position_embeddings": 1200,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
SPECIAL_TOKENS = ["<s>", "<turn>", "<end>"]
# PyTorch's grouped product refuses odd sizes.
PLAIN = {"experts_implementation": "eager"}
CHAT_TEMPLATE = """{{ bos_token }}
{% for message in messages %}
    {% generation %}
<turn>{{ message.role | tojson }}: {{ message.content | trim }}{{ sep_token }}
    {% endgeneration %}
    {% if loop.index > 9 %}{% break %}{% endif %}
{% endfor %}
{% if add_generation_prompt and tools is none %}<turn>{% endif %}
"""


def save_llama(folder, dtype=torch.float32, max_shard_size="1GB", **config):
    return save_family(folder, "llama", dtype, max_shard_size, **config)


@torch.no_grad()
def randomised(model, dtype=torch.float32):
    """Large enough that attention is far from uniform, and every norm, scale and bias matters."""
    stored = ("layer_scalar", "e_score_correction_bias")
    buffers = [pair for pair in model.named_buffers() if pair[0].endswith(stored)]
    for name, tensor in (*model.named_parameters(), *buffers):
        is_factor = "norm" in name or name.endswith(("scale", "scalar"))
        # Some norms add 1 to their weight, which then starts at 0.
        tensor.normal_(1 if is_factor and tensor.any() else 0, 0.2)
        tensor.data = tensor.to(dtype)
    return model.eval()


def save_family(folder, family, dtype=torch.float32, max_shard_size="1GB", **config):
    """Saves a random model, and returns it in f32."""
    import transformers

    torch.manual_seed(0)
    model_type = "glm" if family == "chatglm" else family
    settings = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(SMALL | config))
    model = randomised(transformers.AutoModelForCausalLM.from_config(settings, **PLAIN), dtype)
    if family == "chatglm":
        save_as_chatglm(folder, model)
    else:
        model.save_pretrained(folder, max_shard_size=max_shard_size)
    return model.float()


def save_tokenizer(folder):
    """A token for each byte, so that most characters take several. None ends an answer."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {character: index for index, character in enumerate(alphabet)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    edit_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<s>",
        sep_token={"__type": "AddedToken", "content": "<end>", "special": True},
        chat_template=CHAT_TEMPLATE,
    )
    return tokenizer


def edit_json(path, **changes):
    values = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(values | changes))


def random_tokens(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(SMALL["vocab_size"], (count,), generator=generator).tolist()


@torch.no_grad()
def reference_logits(model, token_ids):
    return model(torch.tensor([token_ids])).logits[0].numpy()


def assert_matches(model, reference, count=70):
    tokens = random_tokens(count)
    logits = model.logits(tokens)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, reference_logits(reference, tokens), rtol=0, atol=1e-3)


def assert_greedy(model, prompt, token_ids):
    """Each token is the reference's best after those before it."""
    logits = reference_logits(model, prompt + token_ids[:-1])
    assert token_ids == logits[len(prompt) - 1 :].argmax(-1).tolist()


def _hub_answers(model):
    """Asks through the hub's own client, so that our loader's faults cannot pass for an outage."""
    url = huggingface_hub.hf_hub_url(model, "config.json")
    try:
        huggingface_hub.get_hf_file_metadata(url, timeout=30)
    except Exception as error:
        response = getattr(error, "response", None)
        return response is not None and response.status_code < 500
    return True


@functools.cache
def require_real_model(model=REAL_MODEL, fetch=None):
    """Fetches the model, or skips. In CI it fails instead, unless the hub is out of reach."""
    from infini.llm import Model

    try:
        (fetch or Model.load)(model)
    except OSError as error:
        if os.environ.get("CI") and _hub_answers(model):
            raise
        pytest.skip(f"needs {model} from the Hugging Face hub: {error}")


def save_endless_model(folder):
    """A model with no stop token and a long context, so that it can write on and on."""
    save_llama(folder)
    save_tokenizer(folder)
    edit_json(folder / "config.json", max_position_embeddings=10**6, eos_token_id=[])
    return folder
