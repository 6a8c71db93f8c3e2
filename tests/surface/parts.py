"""Each record, and what gives its present lines."""

from . import commands, libraries, native_api, python_api, settings
from .record import Record
from .relaxations import extends_signature, requires_less


def _binary():
    return [*libraries.public_symbols(), *native_api.layouts()]


PARTS = {
    Record("python", extends_signature): python_api.lines,
    Record("torch", extends_signature): python_api.torch_schemas,
    Record("commands", requires_less): commands.lines,
    Record("settings"): settings.lines,
    Record("c"): native_api.c_lines,
    Record("cpp"): native_api.cpp_lines,
    # What compiled C++ depends on. Another number in the SONAMEs starts another record.
    Record(f"binary-{libraries.soname_number()}"): _binary,
}
