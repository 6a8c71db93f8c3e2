"""The operators in the schema language of `torch.library`, as JSON."""

import json

from schema.model import Operator, Overload, Type

_TYPES = {
    Type.TENSOR: "Tensor",
    Type.TENSOR_LIST: "Tensor[]",
    Type.INTEGER: "SymInt",
    Type.INTEGERS: "SymInt[]",
    Type.REAL: "float",
    Type.SCALAR: "Scalar",
    Type.FLAG: "bool",
    Type.TEXT: "str",
    Type.DATA_TYPE: "ScalarType",
}


def _written(overload: Overload) -> list[str]:
    fields = {parameter.field.name for parameter in overload.parameters}
    return [
        p.name for p in overload.parameters if p.field.written or p.field.written_with in fields
    ]


def _signature(overload: Overload) -> str:
    """PyTorch allows defaults only on trailing parameters."""
    aliases = {name: f"(a{number}!)" for number, name in enumerate(_written(overload))}
    declared: list[str] = []
    trailing = True
    for parameter in reversed(overload.parameters):
        trailing = trailing and parameter.may_be_omitted
        spelled = _TYPES[parameter.field.type] + aliases.get(parameter.name, "")
        default = f"={parameter.default!r}" * trailing
        declared.insert(0, f"{spelled}{'?' * parameter.may_be_none} {parameter.name}{default}")
    return f"({', '.join(declared)}) -> ()"


def table(operators: list[Operator]) -> str:
    entries = [
        {
            "operator": operator.name,
            "overload": overload.name,
            "signature": _signature(overload),
            "written": _written(overload),
        }
        for operator in operators
        for overload in operator.overloads
    ]
    return json.dumps(entries, indent=1)
