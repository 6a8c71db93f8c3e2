"""A real model, end to end."""

import functools
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from infini.llm import Model

from . import limits
from .case import Case, Suite
from .timing import Work

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_TOKENS = 512
NEW_TOKENS = 32


@functools.cache
def _load(tp: int) -> Model:
    return Model.load(MODEL, tp=tp)


def _generate(tp: int, prompt_tokens: int, new_tokens: int) -> Work:
    model = _load(tp)
    return lambda: model.generate(
        range(1000, 1000 + prompt_tokens),
        max_new_tokens=new_tokens,
        temperature=0,
        stop_token_ids=(),
    ).finish()


def _prefill_operations() -> int:
    """Only what the next token needs: past its K and V, the last layer serves one row."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    key_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    keys_and_values = 2 * width * key_width
    rest = 2 * width * width + 3 * width * config["intermediate_size"]
    attention = width * (PROMPT_TOKENS + 1)
    per_token = layers * keys_and_values + (layers - 1) * (rest + attention)
    return int(2 * (PROMPT_TOKENS * per_token + rest + width * config["vocab_size"]))


def _case(tp: int, tokens: tuple[int, int], limit: limits.Limit, amount: int) -> Case:
    peers = {"`--tp 1`": _generate(1, *tokens)} if tp > 1 else {}
    return Case(_generate(tp, *tokens), peers, limit, amount)


def _prefill(tp: int) -> Case:
    return _case(tp, (PROMPT_TOKENS, 1), limits.fma_peak(), _prefill_operations())


def _decode(tp: int) -> Case:
    """Each token reads every weight once, since the head is the embedding."""
    weights = Path(hf_hub_download(MODEL, "model.safetensors")).stat().st_size
    return _case(tp, (1, NEW_TOKENS), limits.read_bandwidth(), NEW_TOKENS * weights)


SUITE: Suite = {
    f"{title}, bf16 weights, `--tp {tp}`": functools.partial(make, tp)
    for title, make in (
        (f"Prefill of {PROMPT_TOKENS} tokens", _prefill),
        (f"Decode of {NEW_TOKENS} tokens", _decode),
    )
    for tp in (1, 2)
}
