"""The operators in the schema language of `torch.library`, as JSON."""

import json
from collections.abc import Iterator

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


def _entries(operator: Operator) -> Iterator[dict[str, object]]:
    """The first overload is the default. Each other is named for the first field that it adds."""
    seen: set[str] = set()
    for overload in operator.overloads:
        fields = [parameter.field.name for parameter in overload.parameters]
        added = [name for name in fields if name not in seen]
        yield {
            "operator": operator.name,
            "overload": (added[0] if added else f"of_{len(fields)}") if seen else "",
            "signature": _signature(overload),
            "written": _written(overload),
        }
        seen.update(fields)


def table(operators: list[Operator]) -> str:
    return json.dumps([entry for operator in operators for entry in _entries(operator)], indent=1)
