"""Rates beside llama.cpp's, and beside our own for one sequence."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ..model import MODEL
from . import peer
from .models import Subject
from .turns import Effort, Ours, Workload, tokens_per_second

PREFILL, DECODE = "Prefill of 512", "Decode of 128"
WORKLOADS = {
    PREFILL: Workload(steps=1, step_tokens=512),
    DECODE: Workload(steps=128),
    "Prefill of 512 after 8192": Workload(steps=1, step_tokens=512, context=8192),
    "Decode of 32 after 4096": Workload(steps=32, context=4096),
}
_TRIAL = Effort(rounds=5, seconds=1.5)
BATCH = 16


@dataclass(frozen=True)
class Comparison:
    model: str
    weights: str
    work: str
    ours: float
    theirs: float
    settings: peer.Settings
    rounds: int

    @property
    def speedup(self) -> float:
        return self.ours / self.theirs


def _best_settings(subject: Subject, weights: str, work: Workload) -> peer.Settings:
    """Tries each change to llama.cpp's settings on an excerpt, and keeps those that help."""
    base = peer.Settings()
    changes = [("flash_attention", False)] + [("repack", False)] * (weights != "bf16")
    batches = (128, 256) if work.step_tokens > 1 else ()
    variants = {name: replace(base, **{name: value}) for name, value in changes}
    tried = [base, *variants.values(), *(replace(base, batch=batch) for batch in batches)]
    path = subject.gguf(weights, excerpt=True)
    peers = {settings: peer.Peer(path, settings, work.length) for settings in tried}
    rates, _ = tokens_per_second(peers, work, _TRIAL)
    helps = {name for name, settings in variants.items() if rates[settings] > rates[base]}
    return peer.Settings(
        flash_attention="flash_attention" not in helps,
        batch=max((base.batch, *batches), key=lambda batch: rates[replace(base, batch=batch)]),
        repack="repack" not in helps,
    )


def compare(subject: Subject, weights: str, title: str, effort: Effort) -> Comparison:
    work = WORKLOADS[title]
    settings = _best_settings(subject, weights, work)
    model = subject.ours(weights)
    theirs = peer.Peer(subject.gguf(weights), settings, work.length)
    rates, rounds = tokens_per_second({"ours": Ours(model), "theirs": theirs}, work, effort)
    return Comparison(
        subject.name, weights, title, rates["ours"], rates["theirs"], settings, rounds
    )


def batch_rates(subject: Subject, weights: str, effort: Effort) -> tuple[float, float]:
    """Tokens per second of a whole batch, and of one sequence alone."""
    engines = {count: Ours(subject.ours(weights), count) for count in (BATCH, 1)}
    rates, _ = tokens_per_second(engines, Workload(steps=16, context=16), effort)
    return BATCH * rates[BATCH], rates[1]


def first_token_seconds(effort: Effort) -> float:
    """From starting `infini generate` to the first byte of its answer."""
    command = Path(sys.executable).with_name("infini")
    arguments = ["generate", "Why is the sky blue?", "--model", MODEL, "--max-new-tokens", "2"]
    seconds = []
    for _ in range(effort.rounds):
        start = time.perf_counter()
        with subprocess.Popen(
            [command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            assert process.stdout is not None
            process.stdout.read(1)
            seconds.append(time.perf_counter() - start)
            _, errors = process.communicate()
        if process.returncode:
            raise RuntimeError(f"infini generate failed: {errors.decode()}")
    return statistics.median(seconds)
