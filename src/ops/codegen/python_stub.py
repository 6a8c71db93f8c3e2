"""ops.pyi: the signatures of `infini.ops`, for type checkers and editors."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schema.model import Operator, Parameter, Type

_TYPES = {
    Type.TENSOR: "_Tensor",
    Type.TENSOR_LIST: "_Sequence[_Tensor]",
    Type.INTEGER: "_SupportsIndex",
    Type.INTEGERS: "_Sequence[_SupportsIndex]",
    Type.REAL: "_SupportsFloat",
    Type.SCALAR: "_SupportsFloat",
    Type.FLAG: "bool",
    Type.TEXT: "str",
    Type.DATA_TYPE: "object",
}

PREAMBLE = """\
# Generated from the operator schema. Do not edit.
# A parameter shown as `= ...` is required: Python's syntax cannot say so after a default.

from collections.abc import Sequence as _Sequence
from typing import Protocol as _Protocol
from typing import SupportsFloat as _SupportsFloat
from typing import SupportsIndex as _SupportsIndex
from typing import TypeAlias as _TypeAlias
from typing import overload as _overload

class _HasDataPtr(_Protocol):
    def data_ptr(self) -> int: ...

class _SpeaksDlpack(_Protocol):
    def __dlpack__(self) -> object: ...

_Tensor: _TypeAlias = _HasDataPtr | _SpeaksDlpack

class _Plan:
    @classmethod
    def active_implementation_indices(cls, device: object) -> list[int]: ...
    @staticmethod
    def clear_cache() -> None: ...
"""

_KEYWORDS = "*, stream: int | None = None, implementation_index: int | None = None"


class Declared(NamedTuple):
    """A parameter."""

    name: str
    annotation: str
    # As Python writes it; empty for a required parameter.
    default: str
    doc: str = ""


def _by_name_or_position(parameters: Sequence[Declared]) -> Iterator[str]:
    after_default = False
    for each in parameters:
        after_default |= bool(each.default)
        yield f"{each.name}: {each.annotation}" + f" = {each.default or '...'}" * after_default


def _by_position(parameters: Sequence[Declared]) -> Iterator[str]:
    for position, each in enumerate(parameters):
        trailing = all(later.default for later in parameters[position:])
        yield f"{each.name}: {each.annotation}" + f" = {each.default}" * trailing


def _docstring(doc: str, parameters: Sequence[Declared]) -> str:
    meanings = "\n".join(f"{each.name}: {each.doc}" for each in parameters if each.doc)
    return textwrap.indent(f'r"""\n{doc}\n\n{meanings}\n"""', "    ")


def definitions(
    name: str, class_name: str, doc: str, overloads: Sequence[Sequence[Declared]]
) -> Iterator[str]:
    decorator = ["@_overload"] * (len(overloads) > 1)
    for overload in overloads:
        yield from decorator
        yield f"def {name}({', '.join(_by_name_or_position(overload))}, {_KEYWORDS}) -> None:"
        yield _docstring(doc, overload) + "\n"
    yield f"class {class_name}(_Plan):"
    for method in ("__init__", "__call__"):
        for overload in overloads:
            yield from (f"    {line}" for line in decorator)
            yield f"    def {method}(self, {', '.join(_by_position(overload))}, /) -> None: ..."
    yield ""


def _declared(parameter: Parameter) -> Declared:
    annotation = _TYPES[parameter.field.type] + " | None" * parameter.may_be_none
    default = repr(parameter.default) if parameter.may_be_omitted else ""
    return Declared(parameter.name, annotation, default, parameter.field.doc)


def stub(operators: list[Operator]) -> str:
    lines = [PREAMBLE, "# Installed with the ATen backend."]
    lines += ["from ._aten_ops import *  # type: ignore[import-not-found, unused-ignore]", ""]
    for each in operators:
        overloads = [list(map(_declared, overload.parameters)) for overload in each.overloads]
        lines += definitions(each.name, each.class_name, each.doc, overloads)
    return "\n".join(lines)
