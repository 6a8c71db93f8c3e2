"""Holds a conversation with a model: a message a line, until the input ends."""

from __future__ import annotations

import argparse
import contextlib
import signal
import sys
from typing import TYPE_CHECKING

from . import console, model_options
from .job import Job

if TYPE_CHECKING:
    from infini.llm import Generation
    from infini.llm._conversation import Conversation

_INVITATION = "> "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_loading(parser)
    model_options.add_sampling(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt (default: the model's)")


def run(arguments: argparse.Namespace) -> None:
    from infini.llm._conversation import Conversation
    from infini.llm._options import Options

    job = Job()
    tp, options = job.agree(lambda: (job.ranks(arguments.tp), model_options.sampling(arguments)))
    model = model_options.load(arguments, tp)
    conversation = Conversation(model, Options(**options), arguments.system)
    if job.size == 1 and sys.stdin is not None and sys.stdin.isatty():
        _talk(conversation)
        return
    while (message := job.agree(_read_piped)) is not None:
        answer = conversation.ask(message)
        if job.leads:
            console.show(answer)
        else:
            answer.finish()


def _read_piped() -> str | None:
    for line in sys.stdin.buffer if sys.stdin is not None else ():
        if (message := console.decode(line, "message")).strip():
            return message
    return None


def _talk(conversation: Conversation) -> None:
    """At a terminal, neither a refused message nor an unwanted answer ends the conversation."""
    print("Ctrl-C stops an answer, and Ctrl-D leaves.", file=sys.stderr)
    while True:
        try:
            if (message := _read_typed()).strip():
                _show_until_interrupted(conversation.ask(message))
        except EOFError:
            print(file=sys.stderr)
            return
        except ValueError as error:
            console.report("error", error)


def _read_typed() -> str:
    if not sys.stdout.isatty():  # `input` would write the invitation among the answers.
        print(_INVITATION, end="", file=sys.stderr, flush=True)
        return input()
    # Gives `input` line editing and history. Python may be built without it.
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401
    return input(_INVITATION)


def _show_until_interrupted(answer: Generation) -> None:
    # The command's own handler would end it.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            console.show(answer)
    finally:
        signal.signal(signal.SIGINT, previous)
