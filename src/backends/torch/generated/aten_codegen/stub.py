"""_aten_ops.pyi: the generated operators' part of the stub of `infini.ops`."""

import keyword
from collections.abc import Sequence

from codegen.python_stub import PREAMBLE, Declared, definitions

from .model import Operator, Parameter, Type

_ANNOTATIONS = {
    Type.TENSOR: "_Tensor",
    Type.TENSOR_LIST: "_Sequence[_Tensor]",
    Type.OPTIONAL_TENSORS: "_Sequence[_Tensor | None]",
    Type.INTEGER: "_SupportsIndex",
    Type.INTEGERS: "_Sequence[_SupportsIndex]",
    Type.REAL: "_SupportsFloat",
    Type.REALS: "_Sequence[_SupportsFloat]",
    Type.NUMBER: "_SupportsFloat",
    Type.FLAG: "bool",
    Type.FLAGS: "_Sequence[bool]",
    Type.TEXT: "str",
    Type.DATA_TYPE: "object",
}


def _declared(parameter: Parameter) -> Declared:
    name = parameter.name + "_" * keyword.iskeyword(parameter.name)
    annotation = _ANNOTATIONS[parameter.type] + " | None" * parameter.optional
    return Declared(name, annotation, "None" * parameter.optional)


def stub(operators: Sequence[Operator]) -> str:
    # A bool is an integer to a type checker, and so some overloads hide others.
    lines = ['# mypy: disable-error-code="overload-cannot-match"', PREAMBLE]
    for each in operators:
        overloads = [list(map(_declared, overload.parameters)) for overload in each.overloads]
        lines += definitions(each.name, each.class_name, "PyTorch's, in the ATen slot.", overloads)
    return "\n".join(lines)
