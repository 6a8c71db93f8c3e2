"""Which schemas become operators, under which names and with which parameters."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from .model import TENSOR_TYPES, Operator, Overload, Parameter, Role, Type
from .schemas import Argument, Schema

_TYPES = {
    "Tensor": Type.TENSOR,
    "Tensor[]": Type.TENSOR_LIST,
    "Tensor?[]": Type.OPTIONAL_TENSORS,
    "int": Type.INTEGER,
    "SymInt": Type.INTEGER,
    "int[]": Type.INTEGERS,
    "SymInt[]": Type.INTEGERS,
    "float": Type.REAL,
    "float[]": Type.REALS,
    "Scalar": Type.NUMBER,
    "bool": Type.FLAG,
    "bool[]": Type.FLAGS,
    "str": Type.TEXT,
    "ScalarType": Type.DATA_TYPE,
}

_PASSED_AS_NONE = ("Generator?", "MemoryFormat?", "Layout?", "Device?")

# What PyTorch calls only from its own code, after checking the arguments there.
_HELPER = re.compile(r"^_|_backward|_jvp$|^(cudnn|miopen|mkldnn|mps)_")

# Orders that callers rely on and that no rule gives. One applies where it names every parameter,
# but for the `out` that an in-place form lacks.
_ORDERS = {
    "histogram": ["input bins weight range density hist bin_edges"],
    "index_fill": ["input index value dim out"],
    "scatter": ["input index value dim out", "input index value dim reduce out"],
    "multi_margin_loss": ["input target p margin weight reduction out"],
    "rrelu_with_noise": ["input lower upper training out noise"],
    "searchsorted": ["sorted_sequence input out_int32 right side sorter out"],
}


@dataclass(frozen=True)
class Catalog:
    operators: dict[str, Operator]
    # Why each other schema is not offered, by its "name.overload".
    left_out: dict[str, str]


def public_name(aten_name: str) -> str:
    name = aten_name.removesuffix("_")
    return f"internal{name}" if name.startswith("_") else name


def _type_of(argument: Argument) -> Type | None:
    return _TYPES.get(argument.type.removesuffix("?"))


def _rebinds(schema: Schema, family: Sequence[Schema]) -> bool:
    """As `squeeze_` does, whose twin returns a view, and `set_`, which can take a storage."""
    return schema.in_place and any(
        other.returns_view or any(argument.type == "Storage" for argument in other.arguments)
        for other in family
    )


def _objection(schema: Schema, family: Sequence[Schema]) -> str | None:
    arguments = schema.arguments
    if not any(argument.written for argument in arguments):
        return "it writes no tensor"
    if not schema.overload:
        return "it is not a named overload"
    if schema.name.startswith("__"):
        return "it is the alias behind a Python operator"
    if arguments[0].type not in ("Tensor", "Tensor[]") or arguments[0].is_output:
        return "its first parameter is not an input tensor"
    for argument in arguments:
        if argument.written and _type_of(argument) is not Type.TENSOR:
            return "it writes a list of tensors"
        if _type_of(argument) is None and argument.type not in _PASSED_AS_NONE:
            return f"it takes a {argument.type}"
    if _rebinds(schema, family):
        return "it changes a tensor's shape or storage, which a view cannot pass back"
    if {"size", "stride"} <= {argument.name for argument in arguments}:
        return "it addresses a storage, which may reach beyond the caller's tensor"
    if any(argument.name == "unsafe" for argument in arguments):
        return "it can be told to skip its checks"
    if schema.is_derived and _HELPER.search(schema.name):
        return "it is derived from one of PyTorch's own helpers, which may not check its arguments"
    return None


def _role(argument: Argument, schema: Schema) -> Role:
    if argument.is_output:
        return Role.OUTPUT
    # Batch normalisation updates its running statistics, though most of its schemas do not say so.
    has_momentum = any(other.name == "momentum" for other in schema.arguments)
    updated = argument.written or (has_momentum and argument.name.startswith("running_"))
    return Role.UPDATED if updated else Role.READ


def _group(argument: Argument, schema: Schema) -> int:
    """Tensor inputs, then attributes, then what is written."""
    if argument.written and argument is not schema.arguments[0]:
        return 2
    return 0 if _type_of(argument) in TENSOR_TYPES else 1


def _parameters(schema: Schema) -> Iterator[Parameter]:
    has_input = any(argument.name == "input" for argument in schema.arguments)
    for argument in sorted(schema.arguments, key=lambda each: _group(each, schema)):
        if (kind := _type_of(argument)) is not None:
            yield Parameter(
                "input" if argument.name == "self" and not has_input else argument.name,
                kind,
                argument.type.endswith("?"),
                _role(argument, schema),
                schema.arguments.index(argument),
            )


def _in_order(name: str, parameters: Iterable[Parameter]) -> tuple[Parameter, ...]:
    by_name = {parameter.name: parameter for parameter in parameters}
    for order in map(str.split, _ORDERS.get(name, ())):
        if {*order, "out"} == {*by_name, "out"}:
            return tuple(by_name[each] for each in order if each in by_name)
    return tuple(by_name.values())


def _functional(schema: Schema, family: Sequence[Schema]) -> Schema | None:
    returns = ("Tensor",) * len(schema.outputs)
    for other in family:
        if returns and (other.arguments, other.returns) == (schema.inputs, returns):
            return other
    return None


def _with_added_output(overload: Overload) -> Overload:
    """`out` receives a copy of the input, which the in-place schema then modifies."""
    first, *others = overload.parameters
    out = Parameter("out", Type.TENSOR, False, Role.OUTPUT, len(overload.schema.arguments))
    return replace(overload, parameters=(replace(first, role=Role.COPIED), *others, out))


def _types(overload: Overload) -> tuple[tuple[Type, bool], ...]:
    """What a caller can tell overloads apart by."""
    return tuple(
        (Type.NUMBER if parameter.type is Type.REAL else parameter.type, parameter.optional)
        for parameter in overload.parameters
    )


def _precedence(overload: Overload) -> tuple[int, int]:
    """A number also accepts an integer or a flag, so the narrower overload goes first."""
    types = [kind for kind, _ in _types(overload)]
    return sum(kind in TENSOR_TYPES for kind in types), types.count(Type.NUMBER)


def _distinct(overloads: list[Overload], left_out: dict[str, str]) -> tuple[Overload, ...]:
    """In a clash, ATen's own output form wins over an added one, and both over an in-place one."""
    in_place = [each for each in overloads if each.schema.in_place]
    own = [each for each in overloads if not each.schema.in_place]
    kept: dict[object, Overload] = {}
    for overload in [*own, *map(_with_added_output, in_place), *in_place]:
        kept.setdefault(_types(overload), overload)
    offered = [each.schema for each in kept.values()]
    for overload in overloads:
        if overload.schema not in offered:
            winner = kept[_types(overload)].schema
            left_out[str(overload.schema)] = f"its parameter types are those of {winner}"
    return tuple(sorted(kept.values(), key=_precedence))


def catalog(schemas: Iterable[Schema], native_names: Collection[str] = ()) -> Catalog:
    families = defaultdict(list)
    for schema in schemas:
        families[public_name(schema.name)].append(schema)
    result = Catalog({}, {})
    for name, family in sorted(families.items()):
        twins = [*family, *families.get(f"{name}_functional", ())]
        overloads = []
        for schema in family:
            reason = _objection(schema, family)
            if reason is None and name in native_names:
                reason = "a native operator has its name"
            if reason is None:
                parameters = _in_order(name, _parameters(schema))
                overloads.append(Overload(schema, _functional(schema, twins), parameters))
            else:
                result.left_out[str(schema)] = reason
        if overloads:
            result.operators[name] = Operator(name, _distinct(overloads, result.left_out))
    return result


def select(found: Catalog, names: Iterable[str], native_names: Collection[str]) -> list[Operator]:
    """Each name is ATen's or ours. A native operator is in every build."""
    chosen = sorted({public_name(name) for name in names}.difference(native_names))
    for name in chosen:
        if name not in found.operators:
            reasons = [
                f"{schema} is left out because {reason}"
                for schema, reason in found.left_out.items()
                if public_name(schema.partition(".")[0]) == name
            ]
            why = "; ".join(reasons) or "the installed PyTorch has no such operator"
            raise ValueError(f"INFINI_OPS_TORCH_OPS names '{name}', but {why}")
    return [found.operators[name] for name in chosen]
