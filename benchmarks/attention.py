"""Attention with 32 query heads and 8 key heads of 128, beside PyTorch's fused kernel."""

from functools import partial

import torch
from infini import ops, rt
from torch.nn.functional import scaled_dot_product_attention

from . import limits
from .case import Case, Suite
from .data import DTYPES, cold, random

HEADS, KEY_HEADS, HEAD_SIZE = 32, 8, 128


def causal(dtype: str, tokens: int) -> Case:
    q, k, v = (
        random(1, heads, tokens, HEAD_SIZE, dtype=DTYPES[dtype])
        for heads in (HEADS, KEY_HEADS, KEY_HEADS)
    )
    out = torch.empty_like(q)
    return Case(
        lambda: ops.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True, out=out),
        {"torch": lambda: scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)},
        limits.fma_peak(),
        2 * HEADS * HEAD_SIZE * tokens * (tokens + 1),
    )


def paged_decode(dtype: str, keys: int) -> Case:
    """Ours reads shuffled pages; PyTorch gets dense caches, and each key head's queries as rows."""
    make = partial(random, dtype=DTYPES[dtype])
    block_size = rt.capabilities("cpu").kv_block_size
    blocks = -(-keys // block_size)
    q = make(1, 1, HEADS, HEAD_SIZE)
    out = torch.empty_like(q)
    size = 2 * keys * KEY_HEADS * HEAD_SIZE * q.element_size()
    paged = cold(lambda: tuple(make(2, blocks, block_size, KEY_HEADS, HEAD_SIZE)), size)
    dense = cold(lambda: tuple(make(2, 1, KEY_HEADS, keys, HEAD_SIZE)), size)
    table = torch.randperm(blocks, dtype=torch.int32)[None]
    folded = q.view(1, KEY_HEADS, -1, HEAD_SIZE)

    def ours() -> None:
        k, v = next(paged)
        ops.flash_attn_with_kvcache(
            q,
            k,
            v,
            cache_seqlens=keys,
            block_table=table,
            causal=False,
            window_size=(-1, -1),
            softcap=0,
            rotary_interleaved=False,
            num_splits=0,
            return_softmax_lse=False,
            out=out,
        )

    def theirs() -> None:
        k, v = next(dense)
        scaled_dot_product_attention(folded, k, v)

    return Case(ours, {"torch": theirs}, limits.read_bandwidth(), size)


SUITE: Suite = {
    title: partial(make, dtype, length)
    for dtype in ("bf16", "f32")
    for title, make, length in (
        (f"{dtype} causal attention, 1024 tokens", causal, 1024),
        (f"{dtype} paged decode attention, 4096 cold keys", paged_decode, 4096),
    )
}
