"""Serves a model over HTTP, to OpenAI's and Anthropic's clients and to a browser."""

from __future__ import annotations

import argparse
import math
import os
import re
import signal
import socket
import sys
from typing import TYPE_CHECKING

from . import model_options
from .job import Job

if TYPE_CHECKING:
    from infini._server.guard import Access

_KEY_VARIABLE = "INFINI_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_loading(parser)
    add = parser.add_argument_group("serving").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    add("--api-key", metavar="KEY", help=f"what clients must send (default: ${_KEY_VARIABLE})")
    add("--no-api-key", action="store_true", help="serve the network without a key")
    add(
        "--allow-host",
        action="append",
        metavar="NAME",
        help="another name by which clients reach the server (may be repeated)",
    )
    add(
        "--allow-origin",
        action="append",
        metavar="URL",
        help="a site whose pages may use the server (may be repeated)",
    )
    add("--model-name", metavar="NAME", help="what answers call the model (default: --model)")
    add(
        "--max-answers",
        type=int,
        default=1024,
        metavar="N",
        help="running and waiting; more get 429 (default: 1024)",
    )
    add(
        "--shutdown-seconds",
        type=float,
        default=25.0,
        metavar="S",
        help="how long answers may go on after SIGTERM (default: 25)",
    )


def run(arguments: argparse.Namespace) -> None:
    # Requests have a thread each, and one text cannot be shared among more.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    job = Job()
    if job.leads:
        _lead(arguments, job)
        return
    from infini._server.mirror import follow

    tp = job.agree(int)
    with job.reporting_once():
        model = model_options.load(arguments, tp)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The first process says when to stop.
    follow(model._runner, model._loop.engine)


def _lead(arguments: argparse.Namespace, job: Job) -> None:
    from infini._server import listening

    if arguments.max_answers < 1:
        raise ValueError(f"--max-answers must be 1 or more, but is {arguments.max_answers}")
    if not 0 <= (grace := arguments.shutdown_seconds) < math.inf:
        raise ValueError(f"--shutdown-seconds must be 0 or more, and finite, but is {grace}")
    address = listening.resolve(arguments.host, arguments.port)
    access = _access(arguments, address.is_loopback)
    with listening.listen(address) as listener:
        tp = job.agree(lambda: job.ranks(arguments.tp, arguments.pp))
        with job.reporting_once():
            model = model_options.load(arguments, tp)
        name = arguments.model_name or arguments.model

        def announce() -> None:
            where = (
                f"{listening.url_of(listener)} (process {os.getpid()} on {socket.gethostname()})"
            )
            print(f"infini: serving {name} at {where}", file=sys.stderr, flush=True)

        from infini._server.running import Server

        server = Server(model, tp * arguments.pp, name, access, arguments.max_answers)
        server.run(listener, grace, announce)


def _access(arguments: argparse.Namespace, is_loopback: bool) -> Access:
    from infini._server.guard import Access

    key, source = arguments.api_key, "--api-key"
    if key is None:
        key, source = os.environ.get(_KEY_VARIABLE), _KEY_VARIABLE
    # A file that holds a secret ends with a newline.
    if key is not None and not re.fullmatch("[!-~]+", key := key.strip()):
        raise ValueError(f"{source} must be one or more visible ASCII characters, but is not")
    if key is not None and arguments.no_api_key:
        raise ValueError(f"--no-api-key waives the key, but {source} sets one")
    if key is None and not is_loopback and not arguments.no_api_key:
        raise ValueError(
            f"--host {arguments.host} can be reached from other machines, so it needs --api-key or "
            f"{_KEY_VARIABLE}; --no-api-key lets anyone there use the model"
        )
    hosts = [each.lower().strip("[]") for each in arguments.allow_host or ()]
    origins = [each.lower().removesuffix("/") for each in arguments.allow_origin or ()]
    for host in hosts:
        if not re.fullmatch(r"[\w.-]+|[\da-f]*:[\da-f]*:[\da-f:.]*", host):
            raise ValueError(f"--allow-host must be a name without a port, but is {host!r}")
    for origin in origins:
        if not re.fullmatch(r"[a-z][\w+.-]*://[\w.:\[\]-]+", origin):
            raise ValueError(f"--allow-origin must be like https://example.org, but is {origin!r}")
    if is_loopback:
        hosts.append(arguments.host.lower())
    return Access(is_loopback, key, frozenset(hosts), frozenset(origins))
