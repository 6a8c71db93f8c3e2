#include "python/overloads.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "python/tensor_types.h"
#include "python/values.h"
#include "runtime/fail.h"

namespace infini::python {
namespace {

using ops::detail::FieldType;
using ops::detail::Overload;
using ops::detail::Parameter;
using ops::detail::Schema;

// Every overload is tried exactly before any is tried leniently, which also takes an integer for
// a flag and a tensor of rank 0 for a number.
enum class Pass : std::uint8_t { kExact, kLenient };

// Both passes run first with only None as a default, so that a call which fills one overload is
// never taken for the start of another: `embedding(ids, weight, 0, False, False, out=out)`.
enum class Defaults : std::uint8_t { kNoneOnly, kAll };

struct Mismatch {
  // From the farthest miss to the nearest.
  enum class Kind : std::uint8_t { kTooMany, kUnknownKeyword, kRepeated, kMissing, kWrongType };

  Kind kind;
  // Of the keyword if that is unknown, else of the parameter.
  std::size_t position;
};

NumberKind KindOf(nb::handle value, Pass pass) {
  return pass == Pass::kExact ? NumberKindOf(value) : NumberKindOf(Unboxed(value));
}

// A type that is no list stands for itself.
FieldType ItemType(FieldType list) {
  switch (list) {
    case FieldType::kTensorList:
    case FieldType::kOptionalTensors:
      return FieldType::kTensor;
    case FieldType::kIntegers:
      return FieldType::kInteger;
    case FieldType::kReals:
      return FieldType::kReal;
    case FieldType::kFlags:
      return FieldType::kFlag;
    default:
      return list;
  }
}

bool IsList(FieldType type) { return ItemType(type) != type; }

bool AcceptsItem(FieldType type, nb::handle value, Pass pass) {
  switch (type) {
    case FieldType::kTensor:
      return IsTensor(value);
    case FieldType::kInteger:
      return IsWhole(KindOf(value, pass));
    case FieldType::kReal:
    case FieldType::kScalar:
    case FieldType::kNumber:
      return KindOf(value, pass) != NumberKind::kNone;
    case FieldType::kFlag:
      return pass == Pass::kExact ? NumberKindOf(value) == NumberKind::kFlag
                                  : IsWhole(KindOf(value, pass));
    case FieldType::kText:
      return PyUnicode_Check(value.ptr());
    case FieldType::kDataType:
      return !value.is_none() && !IsListOrTuple(value) &&
             NumberKindOf(value) == NumberKind::kNone && !IsTensor(value);
    default:
      return false;
  }
}

// Invalid if every item is accepted.
nb::object FirstRefusedItem(FieldType list, nb::handle sequence, Pass pass) {
  for (const nb::handle item : ItemsOf(sequence)) {
    if (item.is_none() && list == FieldType::kOptionalTensors) continue;
    if (!AcceptsItem(ItemType(list), item, pass)) return nb::borrow(item);
  }
  return {};
}

bool Accepts(const Parameter& parameter, nb::handle value, Pass pass) {
  const FieldType type = parameter.field->type;
  if (value.is_none()) return parameter.may_be_none;
  if (!IsList(type)) return AcceptsItem(type, value, pass);
  return IsListOrTuple(value) && !FirstRefusedItem(type, value, pass).is_valid();
}

bool MayLeaveOut(const Parameter& parameter, Defaults defaults) {
  return parameter.may_be_omitted && (parameter.may_be_none || defaults == Defaults::kAll);
}

std::string_view KeywordAt(const CallArguments& arguments, std::size_t position) {
  return Utf8Of(PyTuple_GET_ITEM(arguments.keywords, position));
}

std::optional<Mismatch> PlaceKeywords(const CallArguments& arguments, MatchedCall& call) {
  const std::span<const Parameter> parameters = call.overload->parameters;
  const auto count = static_cast<std::size_t>(PyTuple_GET_SIZE(arguments.keywords));
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view name = KeywordAt(arguments, i);
    PyObject* value = arguments.values[arguments.positional_count + i];
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    if (found != parameters.end()) {
      const auto position = static_cast<std::size_t>(found - parameters.begin());
      if (call.values[position] != nullptr) return Mismatch{Mismatch::Kind::kRepeated, position};
      call.values[position] = value;
    } else if (name == "stream") {
      call.stream = value;
    } else if (name == "implementation_index") {
      call.implementation_index = value;
    } else {
      return Mismatch{Mismatch::Kind::kUnknownKeyword, i};
    }
  }
  return std::nullopt;
}

// The number of parameters if none has that name.
std::size_t PositionOf(const Overload& overload, std::string_view name) {
  const std::span<const Parameter> parameters = overload.parameters;
  return std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
}

// The overloads of generated operators are separate functions, which may only share names.
bool Extends(const Overload& longer, const Overload& shorter) {
  return longer.schema == nullptr && longer.parameters.size() > shorter.parameters.size() &&
         std::ranges::all_of(shorter.parameters, [&](const Parameter& parameter) {
           return PositionOf(longer, parameter.name) < longer.parameters.size();
         });
}

// The positional arguments follow `order`: the overload itself, or one that it extends, as in
// `add(a, b, out, alpha=2)`.
std::optional<Mismatch> Try(const Overload& overload, const Overload& order,
                            const CallArguments& arguments, Pass pass, Defaults defaults,
                            MatchedCall& call) {
  call.overload = &overload;
  if (arguments.positional_count > order.parameters.size()) {
    return Mismatch{Mismatch::Kind::kTooMany, order.parameters.size()};
  }
  const std::span<const Parameter> parameters = overload.parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::size_t position = &order == &overload ? i : PositionOf(order, parameters[i].name);
    call.values[i] = position < arguments.positional_count ? arguments.values[position] : nullptr;
  }
  if (arguments.keywords != nullptr) {
    if (const auto mismatch = PlaceKeywords(arguments, call)) return mismatch;
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (call.values[i] == nullptr && !MayLeaveOut(parameters[i], defaults)) {
      return Mismatch{Mismatch::Kind::kMissing, i};
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (call.values[i] != nullptr && !Accepts(parameters[i], call.values[i], pass)) {
      return Mismatch{Mismatch::Kind::kWrongType, i};
    }
  }
  return std::nullopt;
}

std::string_view Expected(FieldType type) {
  switch (type) {
    case FieldType::kTensor:
      return "a tensor";
    case FieldType::kTensorList:
      return "a list or tuple of tensors";
    case FieldType::kInteger:
      return "an integer";
    case FieldType::kIntegers:
      return "a list or tuple of integers";
    case FieldType::kReal:
    case FieldType::kScalar:
    case FieldType::kNumber:
      return "a number";
    case FieldType::kOptionalTensors:
      return "a list or tuple of tensors and None";
    case FieldType::kReals:
      return "a list or tuple of numbers";
    case FieldType::kFlags:
      return "a list or tuple of bools";
    case FieldType::kFlag:
      return "a bool";
    case FieldType::kText:
      return "a str";
    case FieldType::kDataType:
      break;
  }
  return "a dtype";
}

[[noreturn]] void FailWrongType(const Parameter& parameter, nb::handle value) {
  const FieldType type = parameter.field->type;
  nb::object item;
  if (IsList(type) && IsListOrTuple(value)) item = FirstRefusedItem(type, value, Pass::kLenient);
  const std::string message =
      Concat(parameter.name, " must be ", Expected(type), parameter.may_be_none ? " or None" : "",
             item.is_valid() ? ", but holds " : ", but is ",
             TypeNameOf(item.is_valid() ? nb::handle(item) : value));
  if (ItemType(type) == FieldType::kTensor) throw NotATensor(message);
  FailType(message);
}

[[noreturn]] void FailMismatch(const Schema& schema, const CallArguments& arguments,
                               const MatchedCall& call, Mismatch mismatch) {
  std::string forms = "; it takes";
  for (const Overload& overload : schema.overloads) {
    forms += Concat(&overload == schema.overloads.data() ? " (" : " or (", overload.signature, ")");
  }
  const auto parameter = [&] { return call.overload->parameters[mismatch.position]; };
  switch (mismatch.kind) {
    case Mismatch::Kind::kTooMany:
      FailType(arguments.positional_count, " positional arguments are too many", forms);
    case Mismatch::Kind::kUnknownKeyword:
      FailType("there is no parameter '", KeywordAt(arguments, mismatch.position), "'", forms);
    case Mismatch::Kind::kRepeated:
      FailType(parameter().name, " is given both by position and by name", forms);
    case Mismatch::Kind::kMissing:
      FailType(parameter().name, " is missing", forms);
    case Mismatch::Kind::kWrongType:
      break;
  }
  FailWrongType(parameter(), call.values[mismatch.position]);
}

// Among equally near overloads, the shortest misses least, and the last is the one that takes a
// tensor where another takes a number.
auto Nearness(const Overload& overload, Mismatch mismatch) {
  const bool counts = mismatch.kind != Mismatch::Kind::kMissing;
  return std::tuple(mismatch.kind, counts ? mismatch.position : 0,
                    kMostParameters - overload.parameters.size());
}

bool MatchFilled(const Schema& schema, const CallArguments& arguments, Pass pass,
                 MatchedCall& call) {
  return std::ranges::any_of(schema.overloads, [&](const Overload& overload) {
    return !Try(overload, overload, arguments, pass, Defaults::kNoneOnly, call);
  });
}

[[gnu::noinline]] void MatchOtherwise(const Schema& schema, const CallArguments& arguments,
                                      MatchedCall& call) {
  if (MatchFilled(schema, arguments, Pass::kLenient, call)) return;
  std::optional<std::pair<MatchedCall, Mismatch>> nearest;
  for (const Pass pass : {Pass::kExact, Pass::kLenient}) {
    for (const Overload& order : schema.overloads) {
      for (const Overload& overload : schema.overloads) {
        if (&overload != &order && !Extends(overload, order)) continue;
        const auto mismatch = Try(overload, order, arguments, pass, Defaults::kAll, call);
        if (!mismatch) return;
        if (pass == Pass::kExact) continue;
        if (!nearest ||
            Nearness(overload, *mismatch) >= Nearness(*nearest->first.overload, nearest->second)) {
          nearest.emplace(call, *mismatch);
        }
      }
    }
  }
  if (!nearest) FailType("it has no overload");
  FailMismatch(schema, arguments, nearest->first, nearest->second);
}

}  // namespace

[[gnu::flatten]] void MatchOverload(const Schema& schema, const CallArguments& arguments,
                                    MatchedCall& call) {
  if (!MatchFilled(schema, arguments, Pass::kExact, call)) MatchOtherwise(schema, arguments, call);
}

nb::object Unboxed(nb::handle object) {
  const bool is_boxed = NumberKindOf(object) == NumberKind::kNone && IsTensor(object) &&
                        nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0)) &&
                        nb::hasattr(object, "item");
  return is_boxed ? object.attr("item")() : nb::borrow(object);
}

}  // namespace infini::python
