"""The installed headers: declarations as they are written, and values as the compiler sees them."""

import functools
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import infini

from . import declarations

INCLUDE = Path(infini.get_prefix(), "include")
COMPILER = [*shlex.split(os.environ.get("CXX", "c++")), f"-I{INCLUDE}"]

_LANGUAGES = {"infiniccl": ["-xc", "-std=c11"], "infini": ["-xc++", "-std=c++17"]}
# These grow with their enums.
_COUNTS = re.compile(r"kCount|infinicclNum\w+")


def _includes(*folders):
    """But for the ATen operators, which follow PyTorch."""
    paths = sorted(path for folder in folders for path in (INCLUDE / folder).rglob("*.h"))
    return "".join(f'#include "{path}"\n' for path in paths if path.name != "aten.h")


def _compile(source, *flags):
    command = [*COMPILER, *flags, "-"]
    return subprocess.run(
        command, input=source, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def _own_lines(preprocessed):
    own = False
    for line in preprocessed.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            own = Path(marker[1]).is_relative_to(INCLUDE)
        elif own and not line.startswith("#"):
            yield line


@functools.cache
def _declared(folder):
    preprocessed = _compile(_includes(folder), "-E", *_LANGUAGES[folder])
    return declarations.parse("\n".join(_own_lines(preprocessed)))


def declared():
    return [each for folder in _LANGUAGES for each in _declared(folder)]


def _expressions(each):
    if each.kind in ("class", "enum") and not each.generic:
        yield f"sizeof({each.qualified})"
    yield from (f"{each.qualified}::{name}" for name in each.enumerators)


@functools.cache
def _values():
    expressions = [expression for each in declared() for expression in _expressions(each)]
    prints = "".join(f'printf("%lld ", static_cast<long long>({x}));\n' for x in expressions)
    source = f"{_includes(*_LANGUAGES)}#include <stdio.h>\nint main() {{\n{prints}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        _compile(source, *_LANGUAGES["infini"], "-o", f"{folder}/values")
        printed = subprocess.check_output([f"{folder}/values"]).split()
    return dict(zip(expressions, map(int, printed), strict=True))


def _enumerators(enum):
    previous = None
    for name in enum.enumerators:
        value = _values()[f"{enum.qualified}::{name}"]
        counts = _COUNTS.fullmatch(name) and value == previous + 1
        yield f"{enum.qualified}::{name} {'counts the others' if counts else f'= {value}'}"
        previous = value


def _size(each):
    expression = f"sizeof({each.qualified})"
    return [f"{expression} = {_values()[expression]}"] if expression in _values() else []


def _macros(folder):
    defined = _compile(_includes(folder), "-E", "-dM", *_LANGUAGES[folder])
    return sorted(re.findall(r"^#define INFINI(?!_EXPORT\b|TY\b).*?(?= *$)", defined, re.M))


def _public(folder):
    yield from _macros(folder)
    for each in _declared(folder):
        if each.public:
            text = re.sub(r" (=|: public) detail::.*", "", each.text)
            yield f"{'::'.join(each.scope)}: {text}" if each.scope else text
            yield from _enumerators(each)


def c_lines():
    sizes = [line for each in _declared("infiniccl") for line in _size(each)]
    return [*_public("infiniccl"), *sizes]


def cpp_lines():
    return list(_public("infini"))


def layouts():
    """What inline code builds into a caller's binary, private parts included."""
    everything = _declared("infini")
    for each in everything:
        yield from _size(each)
        if not each.public:
            yield from _enumerators(each)
        members = [
            member.text.partition(" = ")[0]
            for member in everything
            if member.kind == "data" and member.scope == (*each.scope, each.name)
        ]
        if each.kind == "class" and members:
            yield f"{each.qualified} holds {', '.join(members)}"
