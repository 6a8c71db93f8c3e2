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

# The functions that are not operators.
_HELPERS = """\
def packed_shape(
    rows: _SupportsIndex,
    columns: _SupportsIndex,
    format: str,
    device: object = "cpu",
    *,
    implementation_index: int | None = None,
) -> tuple[int, int]: ...
def packed_block_rows(
    format: str, device: object = "cpu", *, implementation_index: int | None = None
) -> int: ...
"""


class Declared(NamedTuple):
    """A parameter."""

    name: str
    annotation: str
    # As Python writes it; empty for a required parameter.
    default: str
    doc: str = ""
    keyword_only: bool = False


_KEYWORDS = [Declared(name, "int | None", "None") for name in ("stream", "implementation_index")]


def _listing(parameters: Sequence[Declared], keywords: Sequence[Declared] = ()) -> str:
    words = []
    after_default = False
    for each in parameters:
        if not each.keyword_only:
            after_default |= bool(each.default)
            default = f" = {each.default or '...'}" * after_default
            words.append(f"{each.name}: {each.annotation}{default}")
    named = [*(each for each in parameters if each.keyword_only), *keywords]
    words += ["*"] * bool(named)
    words += [f"{x.name}: {x.annotation}" + f" = {x.default}" * bool(x.default) for x in named]
    return ", ".join(words)


def _docstring(doc: str, parameters: Sequence[Declared]) -> str:
    meanings = "\n".join(f"{each.name}: {each.doc}" for each in parameters if each.doc)
    return textwrap.indent(f'r"""\n{doc}\n\n{meanings}\n"""', "    ")


def definitions(
    name: str, class_name: str, doc: str, overloads: Sequence[Sequence[Declared]]
) -> Iterator[str]:
    decorator = ["@_overload"] * (len(overloads) > 1)
    for overload in overloads:
        yield from decorator
        yield f"def {name}({_listing(overload, _KEYWORDS)}) -> None:"
        yield _docstring(doc, overload) + "\n"
    yield f"class {class_name}(_Plan):"
    for method in ("__init__", "__call__"):
        for overload in overloads:
            yield from (f"    {line}" for line in decorator)
            yield f"    def {method}(self, {_listing(overload)}) -> None: ..."
    yield ""


def _declared(parameter: Parameter) -> Declared:
    annotation = _TYPES[parameter.field.type] + " | None" * parameter.may_be_none
    default = repr(parameter.default) if parameter.may_be_omitted else ""
    return Declared(parameter.name, annotation, default, parameter.field.doc)


def _forms(operator: Operator) -> Iterator[list[Declared]]:
    """Each overload, with what the longest ones that extend it add as keywords."""
    overloads = [{p.name: _declared(p) for p in each.parameters} for each in operator.overloads]
    longest = [x for x in overloads if not any(x.keys() < other.keys() for other in overloads)]
    for order in overloads:
        extended = [x for x in longest if order.keys() < x.keys()]
        needs_more = all(any(not x[name].default for name in x.keys() - order) for x in extended)
        for full in [order] * needs_more + extended:
            added = [x._replace(keyword_only=True) for x in full.values() if x.name not in order]
            yield [*(full[name] for name in order), *added]


def stub(operators: list[Operator]) -> str:
    lines = [PREAMBLE, _HELPERS, "# Installed with the ATen backend."]
    lines += ["from ._aten_ops import *  # type: ignore[import-not-found, unused-ignore]", ""]
    for each in operators:
        lines += definitions(each.name, each.class_name, each.doc, list(_forms(each)))
    return "\n".join(lines)
