"""A Transformers model with `infini.torch.accelerate`, beside the unchanged one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from infini.torch import accelerate
from transformers import AutoModelForCausalLM

from .case import Case, Suite
from .model import MODEL, NEW_TOKENS, PROMPT_TOKENS


def _prefill(model: Any) -> object:
    return model(torch.arange(1000, 1000 + PROMPT_TOKENS)[None], logits_to_keep=1)


def _decode(model: Any) -> object:
    prompt = torch.tensor([[1000]])
    return model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=NEW_TOKENS,
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
    )


def _case(run: Callable[[Any], object]) -> Case:
    ours, theirs = (
        AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16) for _ in range(2)
    )
    return Case(partial(run, accelerate(ours)), {"unchanged": partial(run, theirs)})


SUITE: Suite = {
    f"Prefill of {PROMPT_TOKENS} tokens, bf16": partial(_case, _prefill),
    f"Decode of {NEW_TOKENS} tokens, bf16": partial(_case, _decode),
}
