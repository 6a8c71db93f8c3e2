"""Matrix products, beside PyTorch (MKL, oneDNN) and OpenBLAS through NumPy."""

from functools import partial

import numpy as np
import torch
from infini import ops

from . import limits
from .case import Case, Suite
from .data import DTYPES, cold, random
from .timing import Work


def gemm(m: int, k: int, n: int) -> Case:
    a, b, y = random(m, k), random(k, n), torch.empty(m, n)
    peers: dict[str, Work] = {
        "torch": lambda: torch.mm(a, b, out=y),
        "OpenBLAS": partial(np.matmul, a.numpy(), b.numpy(), out=y.numpy()),
    }
    return Case(lambda: ops.gemm(a, b, y), peers, limits.fma_peak(), 2 * m * k * n)


def _prepacked_peers(x: torch.Tensor, weight: torch.Tensor) -> dict[str, Work]:
    """The forms that `torch.compile` gives a frozen f32 layer."""
    rows = len(x)
    peers: dict[str, Work] = {}
    if torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        onednn = torch.ops.mkldnn
        blocked = cold(lambda: onednn._reorder_linear_weight(weight, rows), weight.nbytes)
        peers["torch, prepacked for oneDNN"] = lambda: onednn._linear_pointwise(
            x, next(blocked), None, "none", [], ""
        )
    if torch.backends.mkl.is_available():  # type: ignore[no-untyped-call]
        mkl = torch.ops.mkl
        packed = cold(lambda: mkl._mkl_reorder_linear_weight(weight, rows), weight.nbytes)
        peers["torch, prepacked for MKL"] = lambda: mkl._mkl_linear(
            x, next(packed), weight, None, rows
        )
    return peers


def cold_linear(dtype_name: str, m: int, size: int = 4096) -> Case:
    dtype = DTYPES[dtype_name]
    x, weight = random(m, size, dtype=dtype), random(size, size, dtype=dtype)
    out = torch.empty_like(x)
    weights = cold(weight.clone, weight.nbytes)
    peers: dict[str, Work] = {"torch": lambda: torch.mm(x, next(weights).T, out=out)}
    if m == 1:
        peers["torch.mv"] = lambda: torch.mv(next(weights), x[0], out=out[0])
    if dtype == torch.float32:
        peers["OpenBLAS"] = lambda: np.matmul(x.numpy(), next(weights).numpy().T, out=out.numpy())
        peers |= _prepacked_peers(x, weight)
    limit, amount = limits.fma_peak(), 2 * m * weight.numel()
    if m <= 8:
        limit, amount = limits.read_bandwidth(), weight.nbytes
    return Case(lambda: ops.linear(x, next(weights), None, out), peers, limit, amount)


def half_against_f32(dtype_name: str, m: int, size: int = 4096) -> Case:
    def linear(dtype: torch.dtype) -> Work:
        x, weight = random(m, size, dtype=dtype), random(size, size, dtype=dtype)
        out, weights = torch.empty_like(x), cold(weight.clone, weight.nbytes)
        return lambda: ops.linear(x, next(weights), None, out)

    return Case(linear(DTYPES[dtype_name]), {"our f32": linear(torch.float32)})


SUITE: Suite = {
    **{
        f"f32 `gemm`, M x K x N = {m} x {k} x {n}": partial(gemm, m, k, n)
        for m, k, n in ((1024, 1024, 1024), (512, 4096, 4096), (512, 1536, 576))
    },
    **{
        f"{dtype} `linear`, cold 4096 x 4096 weight, M = {m}": partial(cold_linear, dtype, m)
        for dtype in DTYPES
        for m in (1, 8, 32, 512)
    },
}

HALF_SUITE: Suite = {
    f"{dtype} `linear`, cold 4096 x 4096 weight, M = {m}": partial(half_against_f32, dtype, m)
    for dtype in ("bf16", "f16")
    for m in (32, 512)
}
