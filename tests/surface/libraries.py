"""What the installed libraries export."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import infini

PREFIX = Path(infini.get_prefix())
PRIVATE_VERSION = "INFINI_PRIVATE"

# The two string ABIs, and default template arguments.
_NOISE = re.compile(
    r"\[abi:cxx11\]|__cxx11::|, std::(char_traits|allocator)<[^<>]*(<[^<>]*> )?> ?| (?=>)"
)


class Symbol(NamedTuple):
    name: str
    version: str
    # Compilers and optimisation levels differ in which inline functions and tables they emit.
    weak: bool


def core_libraries():
    return sorted(PREFIX.glob("lib/*.so.*"))


def _plain(name):
    return re.sub(r"std::basic_string(_view)?<char>", r"std::string\1", _NOISE.sub("", name))


def _short(name):
    function, bracket, parameters = name.partition("(")
    return function + bracket + re.sub(r"infini::(rt|ops)::", "", parameters)


def symbols(library, which="--defined-only"):
    command = ["nm", "--dynamic", "--demangle", "--with-symbol-versions", which, library]
    listing = subprocess.check_output(command, text=True)
    rows = re.findall(r"^[\da-f ]{16} (\w) ([^@\n]*)@*(.*)$", listing, re.M)
    # Some linkers add an absolute symbol for each version.
    return {
        Symbol(_plain(name), version, kind in "uvVwW")
        for kind, name, version in rows
        if kind != "A"
    }


def public(library):
    found = symbols(library)
    return sorted(x for x in found if not x.weak and x.version != PRIVATE_VERSION)


def public_symbols():
    for library in core_libraries():
        yield from sorted(f"{library.name} {x.version} {_short(x.name)}" for x in public(library))
