"""Rates beside the peers', and beside our own for one sequence."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import same_model, settings
from .models import Subject
from .peer import Settings
from .turns import Effort, Ours, Rival, WeightReading, Workload, tokens_per_second

WORKLOADS = {
    "Prefill of 512": Workload(steps=1, step_tokens=512),
    "Decode of 128": Workload(steps=128),
    "Prefill of 512 after 8192": Workload(steps=1, step_tokens=512, context=8192),
    "Decode of 32 after 4096": Workload(steps=32, context=4096),
}
BATCH = 16


@dataclass(frozen=True)
class PeerResult:
    rate: float
    settings: Settings
    # Of its logits with ours in bf16, as a share of their spread.
    disagreement: float


@dataclass(frozen=True)
class Comparison:
    model: str
    weights: str
    work: str
    ours: float
    peers: dict[str, PeerResult]
    # Only a decode has one.
    bandwidth_share: float | None
    rounds: int

    @property
    def best_peer(self) -> str:
        return max(self.peers, key=lambda name: self.peers[name].rate)

    @property
    def speedup(self) -> float:
        return self.ours / self.peers[self.best_peer].rate


def compare(
    subject: Subject, weights: str, titles: Iterable[str], effort: Effort
) -> Iterator[Comparison]:
    ours = Ours(subject.ours(weights))
    return (_compare(ours, subject, weights, title, effort) for title in titles)


def _compare(ours: Ours, subject: Subject, weights: str, title: str, effort: Effort) -> Comparison:
    work = WORKLOADS[title]
    rivals: dict[str, Rival] = {"ours": ours}
    if work.step_tokens == 1:
        rivals["reading"] = WeightReading(subject.ours(weights))
    chosen = {
        peer: settings.fastest(peer, subject, weights, work) for peer in subject.peers_for(weights)
    }
    disagreements = {}
    with contextlib.ExitStack() as stack:
        for peer in subject.peers_for(weights):
            path = subject.file_for(peer, weights)
            engine = stack.enter_context(peer.open(path, work.length, chosen[peer]))
            disagreements[peer] = same_model.check(peer, engine, subject, weights)
            rivals[peer.name] = engine
        rates, rounds = tokens_per_second(rivals, work, effort)
    peers = {
        peer.name: PeerResult(rates[peer.name], chosen[peer], disagreements[peer])
        for peer in subject.peers_for(weights)
    }
    share = rates["ours"] / rates["reading"] if "reading" in rates else None
    return Comparison(subject.name, weights, title, rates["ours"], peers, share, rounds)


def batch_rates(subject: Subject, weights: str, effort: Effort) -> tuple[float, float]:
    """Tokens per second of a whole batch, and of one sequence alone."""
    rivals = {count: Ours(subject.ours(weights), count) for count in (BATCH, 1)}
    rates, _ = tokens_per_second(rivals, Workload(steps=16, context=16), effort)
    return BATCH * rates[BATCH], rates[1]


def first_token_seconds(model: list[str], effort: Effort) -> float:
    """From starting `infini generate` to its answer's first byte. `model` follows `--model`."""
    command = Path(sys.executable).with_name("infini")
    arguments = ["generate", "Why is the sky blue?", "--model", *model, "--max-new-tokens", "2"]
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
