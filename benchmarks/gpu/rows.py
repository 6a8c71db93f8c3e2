"""Norms, gating, rotary and cache writes, beside `torch.compile`.

Each moves over 500 MB, ten times an H100's cache, so no copies need to rotate.
"""

import torch
from infini import ops
from torch import Tensor
from torch.nn import functional

from ..attention import HEAD_SIZE, HEADS, KEY_HEADS
from ..case import Case
from ..timing import Work
from .setting import Setting

TOKENS, WIDTH, MLP_WIDTH = 32768, 4096, 14336
BLOCK_SIZE = 16
EPSILON = 1e-6


def _case(setting: Setting, ours: Work, theirs: Work, *moved: Tensor) -> Case:
    amount = sum(tensor.nbytes for tensor in moved)
    return Case(ours, {"torch.compile": theirs}, setting.copy_bandwidth, amount)


def _norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def rms_norm(setting: Setting) -> Case:
    x, weight = setting.random(setting.size(TOKENS), WIDTH), setting.random(WIDTH)
    out, norm = torch.empty_like(x), setting.compiled(_norm)

    def ours() -> Tensor:
        ops.rms_norm(x, weight, EPSILON, out)
        return out

    return _case(setting, ours, lambda: norm(x, weight), x, out)


def fused_add_rms_norm(setting: Setting) -> Case:
    """PyTorch writes new tensors, which moves as many bytes and spares it a copy."""
    x, residual = (setting.random(setting.size(TOKENS), WIDTH) for _ in range(2))
    weight, originals = setting.random(WIDTH), (x.clone(), residual.clone())

    def ours() -> tuple[Tensor, Tensor]:
        ops.fused_add_rms_norm(x, residual, weight, EPSILON)
        return x, residual

    @setting.compiled
    def theirs(x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return _norm(total, weight), total

    return _case(setting, ours, lambda: theirs(*originals), x, residual, x, residual)


def gated(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


def silu_and_mul(setting: Setting) -> Case:
    x = setting.random(setting.size(TOKENS // 4), 2 * MLP_WIDTH)
    out, theirs = x.new_empty(len(x), MLP_WIDTH), setting.compiled(gated)

    def ours() -> Tensor:
        ops.silu_and_mul(x, out)
        return out

    return _case(setting, ours, lambda: theirs(x), x, out)


def rotated(x: Tensor, cos_sin: Tensor) -> Tensor:
    (first, second), (cos, sin) = x.chunk(2, -1), cos_sin.chunk(2, -1)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)


def rotary_embedding(setting: Setting) -> Case:
    tokens = setting.size(TOKENS)
    q, k = (setting.random(tokens, heads, HEAD_SIZE) for heads in (HEADS, KEY_HEADS))
    originals = q.clone(), k.clone()
    angles = 3 * setting.random(4096, HEAD_SIZE // 2)
    table = torch.cat((angles.cos(), angles.sin()), -1)
    positions = torch.randint(len(table), (tokens,), device=setting.device)

    def ours() -> tuple[Tensor, Tensor]:
        ops.rotary_embedding(positions, q, k, table, HEAD_SIZE, True)
        return q, k

    @setting.compiled
    def theirs(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        cos_sin = table[positions, None]
        return rotated(q, cos_sin), rotated(k, cos_sin)

    return _case(setting, ours, lambda: theirs(*originals), q, k, q, k)


def reshape_and_cache_flash(setting: Setting) -> Case:
    tokens = setting.size(2 * TOKENS // BLOCK_SIZE) * BLOCK_SIZE
    k, v = (setting.random(tokens, KEY_HEADS, HEAD_SIZE) for _ in range(2))
    slots = torch.randperm(tokens, device=setting.device)
    scale = torch.ones(1, device=setting.device)
    k_cache, v_cache, *their_caches = (torch.zeros_like(k) for _ in range(4))
    k_pages, v_pages = (x.view(-1, BLOCK_SIZE, *k.shape[1:]) for x in (k_cache, v_cache))

    def ours() -> tuple[Tensor, Tensor]:
        ops.reshape_and_cache_flash(k, v, slots, scale, scale, "auto", k_pages, v_pages)
        return k_cache, v_cache

    @setting.compiled
    def theirs(k_cache: Tensor, v_cache: Tensor) -> tuple[Tensor, Tensor]:
        k_cache[slots], v_cache[slots] = k, v
        return k_cache, v_cache

    return _case(setting, ours, lambda: theirs(*their_caches), k, v, k_cache, v_cache)
