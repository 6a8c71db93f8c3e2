"""ops.pyi: the signatures of `infini.ops`, for type checkers and editors."""

import textwrap
from collections.abc import Iterator

from schema.model import Operator, Overload, Parameter, Type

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

_PREAMBLE = """\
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


def _annotated(parameter: Parameter) -> str:
    return f"{parameter.name}: {_TYPES[parameter.field.type]}" + " | None" * parameter.may_be_none


def _by_name_or_position(overload: Overload) -> Iterator[str]:
    after_default = False
    for parameter in overload.parameters:
        after_default |= parameter.may_be_omitted
        default = repr(parameter.default) if parameter.may_be_omitted else "..."
        yield _annotated(parameter) + f" = {default}" * after_default


def _by_position(overload: Overload) -> Iterator[str]:
    for position, parameter in enumerate(overload.parameters):
        trailing = all(later.may_be_omitted for later in overload.parameters[position:])
        yield _annotated(parameter) + f" = {parameter.default!r}" * trailing


def _docstring(operator: Operator, overload: Overload) -> str:
    parameters = "\n".join(f"{p.name}: {p.field.doc}" for p in overload.parameters)
    return textwrap.indent(f'r"""\n{operator.doc}\n\n{parameters}\n"""', "    ")


def _definitions(operator: Operator) -> Iterator[str]:
    decorator = ["@_overload"] * (len(operator.overloads) > 1)
    for overload in operator.overloads:
        yield from decorator
        parameters = ", ".join(_by_name_or_position(overload))
        yield f"def {operator.name}({parameters}, {_KEYWORDS}) -> None:"
        yield _docstring(operator, overload) + "\n"
    yield f"class {operator.class_name}(_Plan):"
    for method in ("__init__", "__call__"):
        for overload in operator.overloads:
            yield from (f"    {line}" for line in decorator)
            yield f"    def {method}(self, {', '.join(_by_position(overload))}, /) -> None: ..."
    yield ""


def stub(operators: list[Operator]) -> str:
    return "\n".join([_PREAMBLE, *(line for each in operators for line in _definitions(each))])
