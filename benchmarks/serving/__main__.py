import argparse
import contextlib
import re
import statistics
import time
from pathlib import Path

import numpy as np
from infini.llm import Model

from .. import report
from ..llm.models import LARGE, SMALL, Subject
from ..model import MODEL
from . import load, servers, stages

# Each is tried on top of the best so far.
_PEER_CHANGES = (
    "--flash-attn off",
    "--kv-unified",
    "--ubatch-size 256",
    "--batch-size 512",
    "--backend-sampling",
)
_SLOT_TOKENS = 512
_ALONE_PROMPT, _ALONE_TOKENS = 200, 128
_Running = contextlib.AbstractContextManager[servers.Server]


def _ours(subject: Subject, weights: str) -> _Running:
    quantize = [] if weights == "bf16" else ["--quantize", weights]
    return servers.ours(subject.served(), "--no-speculate", *quantize)


def _peer(subject: Subject, weights: str, flags: list[str]) -> _Running:
    return servers.llama_server(subject.served_gguf(weights), load.CLIENTS, _SLOT_TOKENS, flags)


def _best_flags(subject: Subject, weights: str) -> list[str]:
    # Some settings are good only until the first answers have ended.
    prompts = load.crowd_prompts(2 * load.CLIENTS)

    def seconds(flags: list[str]) -> float:
        with _peer(subject, weights, flags) as server:
            return load.run(load.warm(server), prompts).seconds

    best = seconds([]), list[str]()
    for change in _PEER_CHANGES + ("--no-repack",) * (weights != "bf16"):
        flags = best[1] + change.split()
        best = min(best, (seconds(flags), flags))
    return best[1]


def _figures(outcomes: list[load.Outcome]) -> tuple[float, ...]:
    """Tokens per second, and the median and 99th percentile of the time to the first."""
    rates = [each.tokens_per_second for each in outcomes]
    firsts = [timing.first_token for each in outcomes for timing in each.timings]
    return statistics.median(rates), *np.percentile(firsts, [50, 99])


def _crowd(subject: Subject, weights: str, requests: int, rounds: int) -> str:
    """The peer's defaults run too, since chance may have misled the trial."""
    choices = {" ".join(flags): flags for flags in ([], _best_flags(subject, weights))}
    with contextlib.ExitStack() as stack:
        running = [_ours(subject, weights), *(_peer(subject, weights, f) for f in choices.values())]
        outcomes = {load.warm(stack.enter_context(each)): list[load.Outcome]() for each in running}
        for _ in range(rounds):
            prompts = load.crowd_prompts(requests)
            for server, own in outcomes.items():
                own.append(load.run(server, prompts))
    ours, *peers = map(_figures, outcomes.values())
    best, flags = max(zip(peers, choices, strict=True))
    cells = (f"{a:.2f}; {b:.2f}; {a / b:.2f} x" for a, b in zip(ours, best, strict=True))
    return report.cells(subject.name, weights, *cells, flags or "none")


def _alone(subject: Subject, weights: str, rounds: int) -> str:
    quantize = None if weights == "bf16" else weights
    model = Model.load(subject.served(), quantize=quantize, speculate=False)

    def in_python(prompt: list[int]) -> float:
        start = time.perf_counter()
        list(model.generate(prompt, max_new_tokens=_ALONE_TOKENS, temperature=0, stop_token_ids=[]))
        return time.perf_counter() - start

    with _ours(subject, weights) as server:
        prompts = load.unrelated_prompts([_ALONE_PROMPT] * (rounds + 1))
        pairs = [(server.complete(p, _ALONE_TOKENS).whole, in_python(p)) for p in prompts][1:]
    served, direct = map(statistics.median, zip(*pairs, strict=True))
    rates = (f"{_ALONE_TOKENS / seconds:.1f}" for seconds in (served, direct))
    return report.cells(subject.name, weights, *rates, f"{direct / served:.2f} x")


def _first_answer() -> float:
    body = {"messages": [{"role": "user", "content": "Name a colour."}], "max_tokens": 16}
    start = time.perf_counter()
    with servers.ours(MODEL) as server:
        with contextlib.closing(server.post("/v1/chat/completions", body)) as connection:
            if (status := connection.getresponse().status) != 200:
                raise RuntimeError(f"the server answered with status {status}")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving")
    add = parser.add_argument
    add("pattern", nargs="?", default="", help='a regex for titles like "1B int4 crowd"')
    add("--rounds", type=int, default=2, help="times that each server gets the crowd")
    add("--requests", type=int, default=36, help="of a round")
    add("--cache", type=Path, default=Path("build/models"), help="where the model files are kept")
    arguments = parser.parse_args()
    selected = re.compile(arguments.pattern, re.IGNORECASE).search

    def cases(work: str) -> list[tuple[Subject, str]]:
        every = ((name, weights) for name in (SMALL, LARGE) for weights in ("bf16", "int4"))
        chosen = (
            (name, weights) for name, weights in every if selected(f"{name} {weights} {work}")
        )
        return [(Subject(name, arguments.cache), weights) for name, weights in chosen]

    print(report.machine())
    if crowds := cases("crowd"):
        title = f"{load.CLIENTS} clients: ours; llama-server's; the ratio"
        columns = ("Tokens/s", "Median first token, s", "99th percentile", "Its flags")
        print(report.table(title, "Model", "Weights", *columns))
    for case in crowds:
        print(_crowd(*case, arguments.requests, arguments.rounds), flush=True)
    if alone := cases("alone"):
        print(report.table("One client, tokens/s", "Model", "Weights", "Served", "Python", "Ratio"))
    for case in alone:
        print(_alone(*case, 4 * arguments.rounds), flush=True)
    if selected(f"{SMALL} bf16 stages"):
        print(report.table("Pipeline stages", "Server", "Clients", "Tokens/s", "Against one core"))
        for row in stages.rows(Subject(SMALL, arguments.cache).served(), arguments.rounds):
            print(row, flush=True)
    if selected(f"{SMALL} bf16 start"):
        seconds = statistics.median(_first_answer() for _ in range(5))
        print(report.table("First answer", "Model", "From starting the command"))
        print(report.cells(SMALL, report.duration(seconds)))


if __name__ == "__main__":
    main()
