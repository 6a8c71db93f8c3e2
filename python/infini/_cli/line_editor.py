"""Reads messages at a terminal, with editing and history."""

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output

from . import console

_LINE_ENDS = (Keys.ControlM, Keys.ControlJ)


def open_editor() -> "PromptSession[str]":
    """Its `prompt` raises EOFError for Ctrl-D, and KeyboardInterrupt for Ctrl-C on no text."""
    keys = KeyBindings()
    for key in _LINE_ENDS:
        keys.add(key)(_send_unless_pasted)
    keys.add(Keys.Escape, Keys.ControlM)(lambda event: event.current_buffer.insert_text("\n"))
    keys.add(Keys.Tab)(lambda event: event.current_buffer.insert_text("\t"))
    keys.add(Keys.ControlC)(_clear_or_leave)
    # Standard output holds the answers alone.
    output = create_output(sys.stderr)
    # Only menus need to ask for the cursor's place, and a terminal that does not say stalls it.
    output.enable_cpr = False  # type: ignore[attr-defined]
    return PromptSession("> ", key_bindings=keys, output=output, reserve_space_for_menu=0)


def _send_unless_pasted(event: KeyPressEvent) -> None:
    """Not every terminal marks a paste, but nobody types on before a key is even handled."""
    waiting = event.key_processor.input_queue
    if waiting:
        key = waiting[0].key
        continues = not isinstance(key, Keys) or key in (*_LINE_ENDS, Keys.Tab)
    else:
        continues = console.input_waits()
    if continues:
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()


def _clear_or_leave(event: KeyPressEvent) -> None:
    if event.current_buffer.text:
        event.current_buffer.reset()
    else:
        event.app.exit(exception=KeyboardInterrupt)
