"""The backend's table, and the public header."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from .model import Operator, Overload, Parameter, Type

_NOTICE = "// Generated from the schemas of the installed PyTorch. Do not edit."

_TYPES = {
    Type.TENSOR: "Tensor",
    Type.TENSOR_LIST: "std::vector<Tensor>",
    Type.OPTIONAL_TENSORS: "std::vector<std::optional<Tensor>>",
    Type.INTEGER: "std::int64_t",
    Type.INTEGERS: "std::vector<std::int64_t>",
    Type.REAL: "double",
    Type.REALS: "std::vector<double>",
    Type.NUMBER: "Number",
    Type.FLAG: "bool",
    Type.FLAGS: "std::vector<bool>",
    Type.TEXT: "std::string",
    Type.DATA_TYPE: "DataType",
}


def _parameter_row(parameter: Parameter) -> str:
    return (
        f'{{"{parameter.name}", FieldType::{parameter.type.value}, '
        f"{json.dumps(parameter.optional)}, AtenRole::{parameter.role.value}, "
        f"{parameter.position}}},"
    )


def table(operators: Sequence[Operator]) -> str:
    parameters: list[str] = []
    overloads: list[str] = []
    rows = []
    for operator in operators:
        span = f"{{kOverloads + {len(overloads)}, {len(operator.overloads)}}}"
        rows.append(f'{{"{operator.name}", "{operator.class_name}", {span}}},')
        for overload in operator.overloads:
            span = f"{{kParameters + {len(parameters)}, {len(overload.parameters)}}}"
            overloads.append(f'{{"{overload.schema}", "{overload.functional or ""}", {span}}},')
            parameters += map(_parameter_row, overload.parameters)
    # An empty row ends each array, since C++ has no array of none.
    lines = [_NOTICE, '#include "backends/torch/deferred.h"', '#include "ops/aten_table.h"', ""]
    lines += ["namespace infini::aten {", "using namespace ops::detail;"]
    lines += ["constexpr AtenParameter kParameters[] = {", *parameters, "{}};"]
    lines += ["constexpr AtenOverload kOverloads[] = {", *overloads, "{}};"]
    lines += ["constexpr AtenOperator kOperators[] = {", *rows, "{}};"]
    lines += ['extern "C" INFINI_EXPORT const AtenTable infini_aten_table = {']
    lines += [f"{{kOperators, {len(rows)}}}, Deferred<AtenArgs>()}};"]
    return "\n".join([*lines, "}  // namespace infini::aten", ""])


def _declaration(parameter: Parameter) -> str:
    spelled = _TYPES[parameter.type]
    return f"{f'std::optional<{spelled}>' if parameter.optional else spelled} {parameter.name}"


def _signature(overload: Overload) -> str:
    return f"void({', '.join(map(_declaration, overload.parameters))})"


def _class(operator: Operator) -> Iterator[str]:
    _, name = operator.cpp_name
    signatures = ",\n".join(f"    {_signature(overload)}" for overload in operator.overloads)
    yield f"struct {name} : detail::AtenClass<{name},\n{signatures}> {{"
    yield f'  static constexpr const char* kName = "{operator.name}";'
    yield "};\n"


def header(operators: Sequence[Operator]) -> str:
    lines = [_NOTICE, "// Each class lists the parameters of its `Call`, `Make` and `operator()`."]
    lines += ["#pragma once", "", '#include "infini/ops.h"', '#include "infini/ops/aten_class.h"']
    ordered = sorted(operators, key=lambda operator: operator.cpp_name)
    for inner, members in groupby(ordered, key=lambda operator: operator.cpp_name[0]):
        namespace = "infini::ops" + f"::{inner}" * bool(inner)
        lines += ["", f"namespace {namespace} {{", ""]
        lines += [line for operator in members for line in _class(operator)]
        lines += [f"}}  // namespace {namespace}"]
    return "\n".join([*lines, ""])
