"""docs/operators.md: each operator's formula, overloads and parameters."""

import textwrap
from collections.abc import Iterator

from schema.model import Field, Operator, Type

_TYPES = {
    Type.TENSOR: "tensor",
    Type.TENSOR_LIST: "tensors",
    Type.INTEGER: "int",
    Type.INTEGERS: "ints",
    Type.REAL: "float",
    Type.SCALAR: "int or float",
    Type.FLAG: "bool",
    Type.TEXT: "str",
    Type.DATA_TYPE: "dtype",
}

_INTRODUCTION = """\
<!-- Generated from src/ops/schema by `make docs`. Do not edit. -->
# Operators

Each is a function in `infini.ops` and a class, in Python and in C++ (`infini::ops`). Every function
also takes `stream` and `implementation_index` by keyword; [python.md](python.md) has the calling
conventions.

In the tables, "float" as a dtype means f32, f16 or bf16. The caller allocates what is written. A
default is the value in a call that leaves the parameter out, or whose overload lacks it. In Python,
a shorter overload also takes the parameters of a longer one by name.
"""


def _kind(field: Field) -> str:
    notes = [_TYPES[field.type]]
    notes += ["written"] * field.written
    notes += [f"written if `{field.written_with}` is given"] * bool(field.written_with)
    notes += ["may be on the CPU"] * field.host
    return ", ".join(notes)


def _rows(operator: Operator) -> Iterator[str]:
    parameters = [p for overload in operator.overloads for p in overload.parameters]
    names = {p.field.name: p.name for p in parameters}
    omissible = {p.field.name for p in parameters if p.may_be_omitted}
    for field in operator.fields:
        default = f"`{field.default!r}`" if field.name in omissible else ""
        meaning = field.doc.replace("|", r"\|")
        yield f"| `{names[field.name]}` | {_kind(field)} | {default} | {meaning} |"


def _section(operator: Operator) -> Iterator[str]:
    yield f"### {operator.name}\n\n{operator.doc}\n\n```text"
    # Overloads that differ only in a parameter's type read the same.
    for signature in dict.fromkeys(map(str, operator.overloads)):
        yield textwrap.fill(f"{operator.name}({signature})", 100, subsequent_indent="    ")
    yield f"```\n\nClass: `{operator.class_name}`.\n"
    yield "| Parameter | Type | Default | Meaning |\n|---|---|---|---|"
    yield from _rows(operator)
    yield ""


def page(families: dict[str, list[Operator]]) -> str:
    lines = [_INTRODUCTION, "| Family | Operators |\n|---|---|"]
    for family, operators in families.items():
        links = ", ".join(f"[{operator.name}](#{operator.name})" for operator in operators)
        lines.append(f"| {family} | {links} |")
    lines.append("")
    for family, operators in families.items():
        lines.append(f"## {family}\n")
        lines += [line for operator in operators for line in _section(operator)]
    return "\n".join(lines)
