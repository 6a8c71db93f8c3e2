"""Attention beside the best of PyTorch's kernels, and products beside its own."""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import torch
from infini import ops, rt
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ..attention import HEAD_SIZE, HEADS, KEY_HEADS
from ..case import Case
from ..timing import Work
from .setting import Setting

_BACKENDS = {
    "torch's flash kernel": SDPBackend.FLASH_ATTENTION,
    "torch's cuDNN kernel": SDPBackend.CUDNN_ATTENTION,
    "torch's efficient kernel": SDPBackend.EFFICIENT_ATTENTION,
}


def _attend(backend: SDPBackend, inputs: Callable[[], Sequence[Tensor]], causal: bool) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in inputs())
    with sdpa_kernel(backend):
        out = scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    return out.transpose(1, 2)


def _attention_peers(inputs: Callable[[], Sequence[Tensor]], causal: bool) -> dict[str, Work]:
    """Each fused backend that takes the call. `inputs` are `[batch, tokens, heads, head size]`."""
    peers: dict[str, Work] = {}
    for name, backend in _BACKENDS.items():
        peer = partial(_attend, backend, inputs, causal)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                peer()
            peers[name] = peer
        except RuntimeError as error:
            print(f"{name} is left out: {str(error).splitlines()[0]}", file=sys.stderr)
    return peers


def paged_decode(setting: Setting) -> Case:
    """Ours reads 1 GB of shuffled pages; PyTorch gets the same keys as dense caches."""
    block_size = rt.capabilities(setting.device).kv_block_size
    sequences, keys = setting.size(64, 2), setting.size(4096 // block_size, 3) * block_size
    q = setting.random(sequences, 1, HEADS, HEAD_SIZE)
    pages = sequences * keys // block_size
    k, v = (setting.random(pages, block_size, KEY_HEADS, HEAD_SIZE) for _ in range(2))
    table = torch.randperm(pages, device=setting.device).int().view(sequences, -1)
    dense_k, dense_v = (cache[table].flatten(1, 2) for cache in (k, v))
    lengths, out = table.new_full((sequences,), keys), torch.empty_like(q)

    def ours() -> Tensor:
        ops.flash_attn_with_kvcache(
            q,
            k,
            v,
            cache_seqlens=lengths,
            block_table=table,
            causal=False,
            window_size=(-1, -1),
            softcap=0,
            rotary_interleaved=False,
            num_splits=0,
            return_softmax_lse=False,
            out=out,
        )
        return out

    peers = _attention_peers(lambda: (q, dense_k, dense_v), causal=False)
    return Case(ours, peers, setting.copy_bandwidth, k.nbytes + v.nbytes)


def causal_prefill(setting: Setting) -> Case:
    tokens = setting.size(4096, 70)
    inputs = setting.cold(
        *(setting.random(1, tokens, heads, HEAD_SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
    )
    starts = torch.tensor([0, tokens], dtype=torch.int32, device=setting.device)
    out = setting.random(1, tokens, HEADS, HEAD_SIZE)

    def ours() -> Tensor:
        q, k, v = (x[0] for x in next(inputs))
        ops.flash_attn_varlen_func(
            q,
            k,
            v,
            starts,
            starts,
            max_seqlen_q=tokens,
            max_seqlen_k=tokens,
            dropout_p=0,
            causal=True,
            window_size=(-1, -1),
            softcap=0,
            deterministic=False,
            return_attn_probs=False,
            out=out[0],
        )
        return out

    return Case(ours, _attention_peers(lambda: next(inputs), causal=True))


def gemm(m: int, k: int, n: int, setting: Setting) -> Case:
    """The second factor lies as a layer's weight does."""
    m, k, n = (setting.size(size, 24) for size in (m, k, n))
    inputs = setting.cold(setting.random(m, k), setting.random(n, k))
    out, their_out = setting.random(m, n), setting.random(m, n)

    def ours() -> Tensor:
        x, weight = next(inputs)
        ops.gemm(x, weight.T, out)
        return out

    def theirs() -> Tensor:
        x, weight = next(inputs)
        return torch.mm(x, weight.T, out=their_out)

    return Case(ours, {"torch": theirs})


def packed_linear(format: str, rows: int, setting: Setting) -> Case:
    """The gate and up projections of Llama-3.2-3B. PyTorch gets the same weights, unpacked."""
    k, n = setting.size(3072, 64), setting.size(16384, 24)
    x, weight = setting.random(rows, k), setting.random(n, k)
    packed = x.new_empty(ops.packed_shape(n, k, format, setting.device), dtype=torch.uint8)
    ops.pack_weight(weight, format, packed)
    ops.packed_embedding(torch.arange(n, device=setting.device), packed, format, weight)
    ours_in, theirs_in = setting.cold(packed), setting.cold(weight)
    out, their_out = setting.random(rows, n), setting.random(rows, n)

    def ours() -> Tensor:
        ops.packed_linear(x, next(ours_in)[0], format, out)
        return out

    peers = {"torch in bf16": lambda: torch.mm(x, next(theirs_in)[0].T, out=their_out)}
    return Case(ours, peers, setting.copy_bandwidth, packed.nbytes)
