"""The records."""

from . import commands, libraries, python_api
from .record import Record
from .relaxations import extends_signature, requires_less

RECORDS = [
    Record("python", python_api.lines, extends_signature),
    Record("torch", python_api.torch_schemas, extends_signature),
    Record("commands", commands.lines, requires_less),
    Record("symbols", libraries.public_symbols),
]
