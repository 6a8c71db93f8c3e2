"""The cases, and the check that ours and the peers compute the same."""

from collections.abc import Callable
from functools import partial

import torch

from ..case import Case
from . import decode, products, rows
from .setting import Setting

SUITE: dict[str, Callable[[Setting], Case]] = {
    "`rms_norm`, 32768 x 4096": rows.rms_norm,
    "`fused_add_rms_norm`, 32768 x 4096": rows.fused_add_rms_norm,
    "`silu_and_mul`, 8192 x 28672": rows.silu_and_mul,
    "`rotary_embedding`, 32768 tokens": rows.rotary_embedding,
    "`reshape_and_cache_flash`, 65536 tokens": rows.reshape_and_cache_flash,
    "Paged decode attention, 64 x 4096 keys": products.paged_decode,
    "Causal prefill attention, 4096 tokens": products.causal_prefill,
    **{
        f"`gemm`, M x K x N = {m} x {k} x {n}": partial(products.gemm, m, k, n)
        for m, k, n in ((8192, 8192, 8192), (4096, 4096, 14336), (64, 4096, 14336))
    },
    **{
        f"`packed_linear` in {format}, M = {rows}": partial(products.packed_linear, format, rows)
        for format, rows in (("bfloat16", 1), ("int8", 1), ("int4", 1), ("int4", 16), ("int4", 64))
    },
    "Decode of 64 tokens, Llama-3.2-3B shape": decode.decode,
}


def disagreement(case: Case) -> float:
    """The largest relative distance between our results and a peer's. Call it before all else."""

    def flat(results: object) -> torch.Tensor:
        parts = results if isinstance(results, tuple) else (results,)
        return torch.cat([torch.as_tensor(part).float().flatten() for part in parts])

    ours = flat(case.ours())
    theirs = [flat(peer()).to(ours.device) for peer in case.peers.values()]
    return float(torch.stack([(ours - each).norm() / each.norm() for each in theirs]).max())
