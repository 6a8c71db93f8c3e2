"""C++ spellings that the emitters share."""

import json
from collections.abc import Iterable

from schema.model import Default, Type

TYPES = {
    Type.TENSOR: "Tensor",
    Type.TENSOR_LIST: "std::vector<Tensor>",
    Type.INTEGER: "std::int64_t",
    Type.INTEGERS: "std::vector<std::int64_t>",
    Type.REAL: "double",
    Type.SCALAR: "Scalar",
    Type.FLAG: "bool",
    Type.TEXT: "std::string",
    Type.DATA_TYPE: "DataType",
}


def literal(value: Default) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(literal, value)) + "}"
    return json.dumps(value)


def file(includes: Iterable[str], namespace: str, body: Iterable[str], *, header: bool) -> str:
    lines = ["// Generated from the operator schema. Do not edit."]
    lines += ["#pragma once"] * header
    lines += ["", *(f"#include {include}" for include in includes), ""]
    lines += [f"namespace {namespace} {{", "", *body, f"}}  // namespace {namespace}", ""]
    return "\n".join(lines)
