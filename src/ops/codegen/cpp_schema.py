"""The private C++: argument structs, the declarations of their checks, and the run-time tables."""

from collections.abc import Iterator

from schema.model import Field, Operator, Type

from .cpp import TYPES, file, literal


def _member(field: Field) -> str:
    if field.optional:
        return f"  std::optional<{TYPES[field.type]}> {field.name} = {{}};"
    default = 0 if field.default is None and field.type is Type.SCALAR else field.default
    return f"  {TYPES[field.type]} {field.name} = {'{}' if default is None else literal(default)};"


def args_header(operator: Operator) -> str:
    """A header each, so that a new operator rebuilds no other's kernel."""
    body = [
        f"struct {operator.class_name}Args {{",
        f'  static constexpr std::string_view kName = "{operator.name}";',
        *map(_member, operator.fields),
        "};\n",
    ]
    includes = ["<optional>", "<string>", "<string_view>", "<vector>", '"infini/ops/types.h"']
    return file(includes, "infini::ops", body, header=True)


def checks_header(operators: list[Operator]) -> str:
    body = []
    for operator in operators:
        parameter = f"(const {operator.class_name}Args& args);"
        body += [f"void Check{parameter}"]
        body += [f"void CheckIndices{parameter}"] * operator.indexed
        body += [f"Tensor DescribeOutput{parameter}"] * operator.allocating
    includes = [f'"ops/args/{operator.name}.h"' for operator in operators]
    return file(includes, "infini::ops", [*body, ""], header=True)


def _field_row(args: str, field: Field) -> str:
    written = "nullptr"
    if field.written:
        written = "Always"
    elif field.written_with:
        written = f"IsGiven<{args}, &{args}::{field.written_with}>"
    return (
        f'    {{"{field.name}", FieldType::{field.type.value}, offsetof({args}, {field.name}), '
        f"{literal(field.optional)}, {written}, {literal(field.host)}, {literal(field.in_place)}}},"
    )


def _arrays(operator: Operator) -> Iterator[str]:
    prefix = f"k{operator.class_name}"
    yield f"constexpr Field {prefix}Fields[] = {{"
    yield from (_field_row(f"{operator.class_name}Args", field) for field in operator.fields)
    yield "};"
    for number, overload in enumerate(operator.overloads):
        yield f"constexpr Parameter {prefix}Parameters{number}[] = {{"
        for parameter in overload.parameters:
            field = f"&{prefix}Fields[{operator.fields.index(parameter.field)}]"
            flags = f"{literal(parameter.may_be_omitted)}, {literal(parameter.may_be_none)}"
            yield f'    {{"{parameter.name}", {field}, {flags}}},'
        yield "};"
    yield f"constexpr Overload {prefix}Overloads[] = {{"
    for number, overload in enumerate(operator.overloads):
        yield f"    {{{literal(str(overload))}, {prefix}Parameters{number}}},"
    yield "};\n"


def _schema_row(number: int, operator: Operator) -> str:
    name = operator.class_name
    indices = f"Erased<{name}Args, CheckIndices>" if operator.indexed else "nullptr"
    return (
        f'    {{{number}, "{operator.name}", "{name}", {literal(operator.doc)}, k{name}Fields, '
        f"k{name}Overloads, sizeof({name}Args), Construct<{name}Args>, Destroy<{name}Args>, "
        f"Erased<{name}Args, Check>, {indices}}},"
    )


def _tables(operators: list[Operator], first_id: int, function: str, includes: list[str]) -> str:
    body = ["namespace {\n"]
    body += [line for operator in operators for line in _arrays(operator)]
    body += ["constexpr Schema kSchemas[] = {"]
    body += [_schema_row(number, operator) for number, operator in enumerate(operators, first_id)]
    body += [
        "};\n",
        "}  // namespace\n",
        f"std::span<const Schema> {function}() {{ return kSchemas; }}\n",
    ]
    return file(includes, "infini::ops::detail", body, header=False)


def tables(operators: list[Operator]) -> str:
    return _tables(operators, 0, "Schemas", ['"ops/checks.h"', '"ops/erasure.h"', '"ops/schema.h"'])


def primitive_tables(primitives: list[Operator], first_id: int) -> str:
    includes = ['"ops/erasure.h"', '"ops/primitive_checks.h"', '"ops/slots.h"']
    return _tables(primitives, first_id, "PrimitiveSchemas", includes)
