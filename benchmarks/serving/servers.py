"""Both servers as processes on loopback, and a client that costs them little of the processor."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import infini

from ..llm.peer import HUGE_PAGES, LLAMA_SERVER

_ADDRESS = "127.0.0.1"


class Timing(NamedTuple):
    first_token: float
    whole: float


class Server(NamedTuple):
    process: "subprocess.Popen[bytes]"
    port: int

    def post(self, path: str, body: Mapping[str, Any]) -> HTTPConnection:
        connection = HTTPConnection(_ADDRESS, self.port)
        connection.request("POST", path, json.dumps(body), {"content-type": "application/json"})
        return connection

    def complete(self, prompt: list[int], new_tokens: int) -> Timing:
        """Greedy and streamed."""
        body = {"prompt": prompt, "max_tokens": new_tokens, "temperature": 0, "ignore_eos": True}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        start = time.perf_counter()
        with contextlib.closing(self.post("/v1/completions", body)) as connection:
            response = connection.getresponse()
            while not (line := response.readline()).startswith(b"data: "):
                if not line:
                    raise RuntimeError(f"the server answered with status {response.status}")
            first = time.perf_counter()
            rest = line + response.read()
        timing = Timing(first - start, time.perf_counter() - start)
        usage = json.loads(rest.split(b"data: ")[-2])["usage"]
        counts = usage["prompt_tokens"], usage["completion_tokens"]
        if (
            counts != (len(prompt), new_tokens)
            or usage["prompt_tokens_details"]["cached_tokens"] > 2
        ):
            raise RuntimeError(f"the server did other work than it was asked for: {usage}")
        return timing

    def wait_until_ready(self) -> None:
        while self.process.poll() is None:
            connection = HTTPConnection(_ADDRESS, self.port)
            with contextlib.suppress(ConnectionError), contextlib.closing(connection):
                connection.request("GET", "/health")
                if connection.getresponse().status == 200:
                    return
            time.sleep(0.01)
        raise RuntimeError(f"{self.process.args!r} ended with status {self.process.returncode}")


@contextlib.contextmanager
def _running(command: Sequence[object], environment: Mapping[str, str]) -> Iterator[Server]:
    with socket.create_server((_ADDRESS, 0)) as free:
        port = free.getsockname()[1]
    words = list(map(str, [*command, "--host", _ADDRESS, "--port", port]))
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        words, env={**os.environ, **environment}, stdout=quiet, stderr=quiet
    ) as process:
        try:
            (server := Server(process, port)).wait_until_ready()
            yield server
        finally:
            # A launcher must end its ranks.
            process.terminate()


def ours(
    model: Path | str, *flags: str, under: Sequence[str] = ()
) -> contextlib.AbstractContextManager[Server]:
    return _running([*under, sys.executable, "-m", "infini", "serve", "--model", model, *flags], {})


def llama_server(
    model: Path, slots: int, tokens: int, flags: Sequence[str]
) -> contextlib.AbstractContextManager[Server]:
    """Each slot holds that many tokens."""
    if not LLAMA_SERVER.exists():
        raise FileNotFoundError(f"{LLAMA_SERVER} is missing: run `make bench-peers`")
    command = [LLAMA_SERVER, "--model", model, "--threads", infini.get_num_threads()]
    command += ["--parallel", slots, "--ctx-size", slots * tokens, "--load-mode", "none"]
    # Prompts are unrelated, so saving their caches would only cost time.
    command += ["--cache-ram", 0, "--no-cache-idle-slots", "--no-ui", "--offline", "--log-disable"]
    return _running([*command, *flags], HUGE_PAGES)
