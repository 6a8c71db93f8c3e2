"""The public C++ classes. Their bodies stay in the library, so argument structs may change."""

from collections.abc import Iterator, Sequence

from schema.model import Operator, Overload, Parameter, Type

from .cpp import TYPES, file, literal

_BY_REFERENCE = (Type.TENSOR, Type.TENSOR_LIST, Type.INTEGERS, Type.TEXT)


def _declaration(parameter: Parameter) -> str:
    spelled = parameter.field.cpp_type or TYPES[parameter.field.type]
    if parameter.may_be_none:
        spelled = f"std::optional<{spelled}>"
    if parameter.field.type in _BY_REFERENCE:
        spelled = f"const {spelled}&"
    return f"{spelled} {parameter.name}"


def _declarations(parameters: Sequence[Parameter], *, defaults: bool = False) -> str:
    """C++ allows defaults only on trailing parameters."""
    declared = [_declaration(parameter) for parameter in parameters]
    for position, parameter in reversed(list(enumerate(parameters))):
        if not (defaults and parameter.may_be_omitted):
            break
        default = "std::nullopt" if parameter.may_be_none else literal(parameter.field.default)
        declared[position] += f" = {default}"
    return ", ".join(declared)


def _names(parameters: Sequence[Parameter]) -> str:
    return ", ".join(parameter.name for parameter in parameters)


def _methods(name: str, overload: Overload) -> Iterator[str]:
    declared = _declarations(overload.parameters, defaults=True)
    names = _names(overload.parameters)
    yield f"  static void Call(const Handle& handle, const Config& config, {declared});"
    yield f"  static void Call({declared}) {{ Call(Handle(), Config(), {names}); }}"
    yield f"  static std::unique_ptr<{name}> Make(const Config& config, {declared});"
    yield f"  static std::unique_ptr<{name}> Make({declared}) {{ return Make(Config(), {names}); }}"
    yield f"  void operator()(const Handle& handle, {declared}) const;"
    yield f"  void operator()({declared}) const {{ (*this)(Handle(), {names}); }}"


def _allocating_call(overload: Overload) -> Iterator[str]:
    first, *others = inputs = overload.parameters[:-1]
    yield "  template <typename Owner, typename = typename Owner::Shape>"
    declared = ", ".join([f"const Owner& {first.name}", *map(_declaration, others)])
    yield f"  static auto Call({declared}) {{"
    yield f"    auto result = detail::AllocateLike<Owner>(Describe({_names(inputs)}));"
    yield f"    Call({_names(inputs)}, result);"
    yield "    return result;"
    yield "  }"


def _class(operator: Operator) -> Iterator[str]:
    name = operator.class_name
    yield from (f"// {line}".rstrip() for line in operator.doc.splitlines())
    yield f"class INFINI_EXPORT {name} : public detail::Operator<{name}> {{"
    yield " public:"
    for overload in operator.overloads:
        yield from _methods(name, overload)
        if operator.allocating:
            yield from _allocating_call(overload)
        yield ""
    yield " private:"
    yield f"  friend class detail::Operator<{name}>;"
    yield f'  static constexpr std::string_view kName = "{operator.name}";'
    yield f"  explicit {name}(const Config& config) : Operator(config) {{}}"
    if operator.allocating:
        for overload in operator.overloads:
            yield f"  static Tensor Describe({_declarations(overload.parameters[:-1])});"
    yield "};\n"


def header(operators: list[Operator]) -> str:
    includes = ["<memory>", "<optional>", "<string>", "<vector>", '"infini/ops/operator.h"']
    body = [line for operator in operators for line in _class(operator)]
    return file(includes, "infini::ops", body, header=True)


def _binding(operator: Operator, parameters: Sequence[Parameter]) -> Iterator[str]:
    yield f"  {operator.class_name}Args args;"
    for parameter in parameters:
        member = f"args.{parameter.field.name}"
        if parameter.may_be_none:
            yield f"  if ({parameter.name}) {member} = *{parameter.name};"
        else:
            yield f"  {member} = {parameter.name};"


def _definitions(number: int, operator: Operator, overload: Overload) -> Iterator[str]:
    name = operator.class_name
    schema = f"detail::Schemas()[{number}]"
    declared = _declarations(overload.parameters)
    arguments = _names(overload.parameters)
    context = "const Handle& handle, const Config& config, detail::Mode mode"
    yield f"static void Invoke{name}({context}, {declared}) {{"
    yield from _binding(operator, overload.parameters)
    yield f"  detail::Invoke({schema}, &args, handle, config, mode);\n}}"
    yield f"void {name}::Call(const Handle& handle, const Config& config, {declared}) {{"
    yield f"  Invoke{name}(handle, config, detail::Mode::kCall, {arguments});\n}}"
    yield f"std::unique_ptr<{name}> {name}::Make(const Config& config, {declared}) {{"
    yield f"  Invoke{name}(Handle(), config, detail::Mode::kPlan, {arguments});"
    yield f"  return std::unique_ptr<{name}>(new {name}(config));\n}}"
    yield f"void {name}::operator()(const Handle& handle, {declared}) const {{"
    yield f"  Invoke{name}(handle, config_, detail::Mode::kPlannedCall, {arguments});\n}}"
    if operator.allocating:
        yield f"Tensor {name}::Describe({_declarations(overload.parameters[:-1])}) {{"
        yield from _binding(operator, overload.parameters[:-1])
        yield f"  return detail::InNameOf({schema}, [&] {{ return DescribeOutput(args); }});\n}}"
    yield ""


def source(operators: list[Operator]) -> str:
    body = [
        line
        for number, operator in enumerate(operators)
        for overload in operator.overloads
        for line in _definitions(number, operator, overload)
    ]
    includes = ['"infini/ops/operators.h"', '"ops/checks.h"', '"ops/dispatch.h"']
    return file(includes, "infini::ops", body, header=False)
