"""Peak memory, each figure from a process of its own: python -m benchmarks.memory."""

import json
import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from infini import ops
from infini.llm import Model

from .model import MODEL, PROMPT_TOKENS


def peak_megabytes() -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _generation(tp: int) -> str:
    Model.load(MODEL, tp=tp).generate(range(PROMPT_TOKENS), max_new_tokens=8).finish()
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    per_token = 2 * 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size
    weights = Path(hf_hub_download(MODEL, "model.safetensors")).stat().st_size
    return (
        f"| SmolLM2-135M, {PROMPT_TOKENS} tokens, `--tp {tp}` | {peak_megabytes():.0f} MB in all, "
        f"with {weights / 1e6:.0f} MB of weights and "
        f"{per_token * (PROMPT_TOKENS + 8) / 1e6:.0f} MB of cache |"
    )


def _attention(tokens: int) -> str:
    q, k, v, out = (np.ones((heads, tokens, 128), np.float32) for heads in (4, 1, 1, 4))
    before = peak_megabytes()
    ops.scaled_dot_product_attention(q, k, v, is_causal=True, out=out)
    extra = peak_megabytes() - before
    return f"| Causal attention, {tokens} tokens | {extra:.1f} MB beyond its tensors |"


def main() -> None:
    print("\n### Memory\n\n| Work | Peak |\n|---|---|")
    measures: list[tuple[Callable[[int], str], int]] = [
        (_generation, 1),
        (_generation, 2),
        (_attention, 1024),
        (_attention, 16384),
    ]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for measure, size in measures:
            print(pool.apply(measure, (size,)))


if __name__ == "__main__":
    main()
