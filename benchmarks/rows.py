"""Norms, gating, softmax and sampling, beside eager PyTorch."""

import itertools
from functools import partial

import torch
from infini import ops
from torch.nn import functional

from . import limits
from .case import Case, Suite
from .data import DTYPES, random
from .timing import Work


def _moving(ours: Work, theirs: Work, *tensors: torch.Tensor) -> Case:
    """Tensors that fit in a cache can pass 100% of the bandwidth of memory."""
    moved = sum(tensor.nbytes for tensor in tensors)
    return Case(ours, {"torch": theirs}, limits.copy_bandwidth(), moved)


def rms_norm(dtype: str, rows: int, width: int) -> Case:
    x, weight = random(rows, width, dtype=DTYPES[dtype]), random(width, dtype=DTYPES[dtype])
    out = torch.empty_like(x)
    return _moving(
        lambda: ops.rms_norm(x, weight, 1e-6, out),
        lambda: functional.rms_norm(x, (width,), weight, 1e-6),
        x,
        out,
    )


def silu_and_mul(dtype: str, rows: int, width: int) -> Case:
    x = random(rows, width, dtype=DTYPES[dtype])
    gate, up = x.chunk(2, -1)
    out = torch.empty(gate.shape, dtype=x.dtype)
    return _moving(
        lambda: ops.silu_and_mul(x, out),
        lambda: torch.ops.aten.silu.out(gate, out=out).mul_(up),
        x,
        out,
    )


def softmax(dtype: str, rows: int, width: int) -> Case:
    x = random(rows, width, dtype=DTYPES[dtype])
    out = torch.empty_like(x)
    return _moving(
        lambda: ops.softmax(x, -1, None, out), lambda: torch.softmax(x, -1, out=out), x, out
    )


def top_p(vocabulary: int) -> Case:
    logits = 3 * torch.randn(1, vocabulary)
    k, p, out = torch.tensor([0]), torch.tensor([0.9]), torch.empty(1, dtype=torch.int32)
    in_order = torch.empty_like(logits), torch.empty(logits.shape, dtype=torch.int64)
    seeds = itertools.count()
    return Case(
        lambda: ops.top_k_top_p_sampling_from_logits(
            logits, k, p, None, "top_k_first", True, False, next(seeds), 0, out
        ),
        {"torch.sort alone": lambda: torch.sort(logits, descending=True, out=in_order)},
    )


SUITE: Suite = {
    **{
        f"{dtype} `{make.__name__}`, 512 x {width}": partial(make, dtype, 512, width)
        for make, width in ((rms_norm, 4096), (silu_and_mul, 16384), (softmax, 4096))
        for dtype in ("bf16", "f32")
    },
    "Top-p sampling, 128256 logits": partial(top_p, 128256),
}
