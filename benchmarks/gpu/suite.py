"""The cases, each with its target on an H100 in bf16."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ..case import Case, Result
from . import decode, products, rows
from .setting import Setting


@dataclass(frozen=True)
class Target:
    # Of the copy bandwidth, and against the best peer.
    share: float = 0
    speedup: float = 0

    def __str__(self) -> str:
        parts = {f"{self.share:.0%}": self.share, f"{self.speedup:.2f} x": self.speedup}
        return " and ".join(text for text, value in parts.items() if value)

    def is_met(self, result: Result) -> bool:
        return result.speedup >= self.speedup and result.rate >= self.share * result.limit_rate


_ROWS = Target(share=0.85, speedup=1)

SUITE: dict[str, tuple[Callable[[Setting], Case], Target]] = {
    "`rms_norm`, 32768 x 4096": (rows.rms_norm, _ROWS),
    "`fused_add_rms_norm`, 32768 x 4096": (rows.fused_add_rms_norm, _ROWS),
    "`silu_and_mul`, 8192 x 28672": (rows.silu_and_mul, _ROWS),
    "`rotary_embedding`, 32768 tokens": (rows.rotary_embedding, _ROWS),
    "`reshape_and_cache_flash`, 65536 tokens": (rows.reshape_and_cache_flash, _ROWS),
    "Paged decode attention, 64 x 4096 keys": (products.paged_decode, Target(share=0.8)),
    "Causal prefill attention, 4096 tokens": (products.causal_prefill, Target(speedup=1)),
    **{
        f"`gemm`, M x K x N = {m} x {k} x {n}": (
            partial(products.gemm, m, k, n),
            Target(speedup=0.98),
        )
        for m, k, n in ((8192, 8192, 8192), (4096, 4096, 14336), (64, 4096, 14336))
    },
    "Decode of 64 tokens, Llama-3.2-3B shape": (decode.decode, Target(share=0.7)),
}


def disagreement(case: Case) -> float:
    """The largest relative distance between our results and a peer's. Call it before all else."""

    def flat(results: object) -> torch.Tensor:
        parts = results if isinstance(results, tuple) else (results,)
        return torch.cat([torch.as_tensor(part).float().flatten() for part in parts])

    ours = flat(case.ours())
    theirs = [flat(peer()).to(ours.device) for peer in case.peers.values()]
    return float(torch.stack([(ours - each).norm() / each.norm() for each in theirs]).max())
