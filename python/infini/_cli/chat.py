"""Holds a conversation with a model: a message a line, and /clear to start over."""

from __future__ import annotations

import argparse
import contextlib
import signal
import sys
from typing import TYPE_CHECKING

from . import console, model_options
from .job import Job

if TYPE_CHECKING:
    from infini.llm._conversation import Conversation

_CLEAR = "/clear"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_loading(parser)
    model_options.add_answering(parser)


def run(arguments: argparse.Namespace) -> None:
    from infini.llm._conversation import Conversation
    from infini.llm._requests.options import Options

    job = Job()
    tp, options = job.agree(
        lambda: (job.ranks(arguments.tp, arguments.pp), model_options.sampling(arguments))
    )
    with job.reporting_once():
        model = model_options.load(arguments, tp)
    conversation = Conversation(model, Options(**options), arguments.system)
    if job.size == 1 and console.is_typed():
        _talk(conversation)
        return
    while (message := job.agree(_read_piped)) is not None:
        if message.strip() == _CLEAR:
            conversation.clear()
        elif job.leads:
            console.show(conversation.ask(message))
        else:
            conversation.ask(message).finish()


def _read_piped() -> str | None:
    while (message := console.read("message", one_line=True)) is not None and not message.strip():
        pass
    return message


def _talk(conversation: Conversation) -> None:
    """At a terminal, neither a refused message nor an unwanted answer ends the conversation."""
    from .line_editor import open_editor

    print(f"Ctrl-C stops an answer, {_CLEAR} starts over, and Ctrl-D leaves.", file=sys.stderr)
    editor = open_editor()
    while True:
        try:
            message = editor.prompt()
        except EOFError:
            return
        if message.strip() == _CLEAR:
            conversation.clear()
            print("The conversation is cleared.", file=sys.stderr)
        elif message.strip():
            _answer(conversation, message)


def _answer(conversation: Conversation, message: str) -> None:
    # The command's own handler would end it.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    answer = None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            console.show(answer := conversation.ask(message))
    except (ValueError, RuntimeError) as error:
        if answer is not None and answer.finish_reason != "error":  # The model itself is lost.
            raise
        console.report("error", error)
    finally:
        signal.signal(signal.SIGINT, previous)
