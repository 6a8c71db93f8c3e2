#include "ops/aten_operators.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "ops/argument_struct.h"
#include "ops/dispatch.h"
#include "ops/erasure.h"
#include "runtime/aten_backend.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::ops::detail {
namespace {

const AtenTable* Table() {
  static const auto* table = static_cast<const AtenTable*>(rt::AtenExport("infini_aten_table"));
  return table;
}

// Null if there is none.
const AtenOperator* Find(std::string_view name) {
  const std::span<const AtenOperator> all = AtenOperators();
  const auto found = std::ranges::lower_bound(
      all, name, {}, [](const AtenOperator& entry) { return std::string_view(entry.name); });
  return found != all.end() && found->name == name ? &*found : nullptr;
}

void ConstructMembers(const Schema& schema, void* args) {
  new (args) AtenArgs{schema.aten, schema.fields};
  for (const Field& field : schema.fields) {
    VisitMemberType(field,
                    [&]<typename T>(std::type_identity<T>) { new (&field.In<T>(args)) T(); });
  }
}

void DestroyMembers(void* args) {
  for (const Field& field : static_cast<AtenArgs*>(args)->fields) {
    VisitMemberType(field, [&]<typename T>(std::type_identity<T>) { field.In<T>(args).~T(); });
  }
}

// An overload's schema, and what that points to.
struct Layout {
  Layout(const AtenOperator& entry, const AtenOverload& overload) {
    schema.name = entry.name;
    schema.class_name = entry.class_name;
    schema.args_size = sizeof(AtenArgs);
    for (const AtenParameter& parameter : overload.parameters) Add(parameter);
    for (const Field& field : fields) {
      parameters.push_back({field.name, &field, field.optional, field.optional});
      signature += Concat(signature.empty() ? "" : ", ", field.name, field.optional ? "=None" : "");
    }
    schema.fields = fields;
    schema.construct = ConstructMembers;
    schema.destroy = DestroyMembers;
    schema.aten = &overload;
  }

  void Add(const AtenParameter& parameter) {
    const bool written =
        parameter.role == AtenRole::kUpdated || parameter.role == AtenRole::kOutput;
    Field& field = fields.emplace_back(Field{parameter.name, parameter.type, 0, parameter.optional,
                                             written ? Always : nullptr, false,
                                             parameter.role == AtenRole::kCopied});
    VisitMemberType(field, [&]<typename T>(std::type_identity<T>) {
      field.offset = (schema.args_size + alignof(T) - 1) / alignof(T) * alignof(T);
      schema.args_size = field.offset + sizeof(T);
    });
  }

  std::vector<Field> fields;
  std::vector<Parameter> parameters;
  std::string signature;
  Schema schema{};
};

// An operator's schema, and what that points to.
struct Description {
  explicit Description(const AtenOperator& entry) {
    std::vector<std::string_view> sources;
    for (const AtenOverload& overload : entry.overloads) {
      const Layout& layout = layouts.emplace_back(entry, overload);
      overloads.push_back({layout.signature, layout.parameters, &layout.schema});
      sources.emplace_back(overload.schema);
    }
    doc = Concat(
        "PyTorch's operator, in the ATen slot. ATen's names for the above: ", Join(sources), ".");
    schema.name = entry.name;
    schema.class_name = entry.class_name;
    schema.doc = doc;
    schema.overloads = overloads;
  }

  std::deque<Layout> layouts;
  std::vector<Overload> overloads;
  std::string doc;
  Schema schema{};
};

}  // namespace

std::span<const AtenOperator> AtenOperators() {
  return Table() != nullptr ? Table()->operators : std::span<const AtenOperator>();
}

const Schema& AtenSchemaNamed(std::string_view name) {
  const AtenOperator* entry = Find(name);
  if (entry == nullptr) {
    FailValue(name, ": ",
              Table() != nullptr ? "the ATen backend was built without it" : rt::AtenAbsence());
  }
  static auto* descriptions = new std::atomic<const Description*>[AtenOperators().size()];
  std::atomic<const Description*>& published = descriptions[entry - AtenOperators().data()];
  const Description* description = published.load(std::memory_order_acquire);
  if (description == nullptr) {
    auto built = std::make_unique<Description>(*entry);
    if (published.compare_exchange_strong(description, built.get())) description = built.release();
  }
  return description->schema;
}

const rt::Kernel& PickAtenKernel(Device::Type type, const Config& config) {
  rt::PlatformBackend(type);
  if (!rt::HasAtenAdapter(type)) {
    FailValue("there is no implementation for ", type,
              ": the ATen backend was built without a stream adapter for it");
  }
  if (config.has_implementation_index() && config.implementation_index() != rt::kAtenSlot) {
    FailValue("implementation_index must be one of [", rt::kAtenSlot, "] on ", type, ", but is ",
              config.implementation_index());
  }
  return Table()->kernel;
}

std::vector<std::size_t> ActiveAtenSlots(std::string_view name, Device::Type type) {
  const bool is_active = Find(name) != nullptr &&
                         rt::TryLoadBackend(Device::StringFromType(type)).backend != nullptr &&
                         rt::HasAtenAdapter(type);
  return is_active ? std::vector{rt::kAtenSlot} : std::vector<std::size_t>();
}

void InvokeAten(std::string_view name, std::initializer_list<AtenArgument> arguments,
                const Handle& handle, const Config& config, Mode mode) {
  const auto fits = [](const Field& field, const AtenArgument& argument) {
    return field.type == argument.type && field.optional == argument.optional;
  };
  for (const Overload& overload : AtenSchemaNamed(name).overloads) {
    const Schema& schema = *overload.schema;
    if (!std::ranges::equal(schema.fields, arguments, fits)) continue;
    ArgumentStruct args(schema);
    const AtenArgument* argument = arguments.begin();
    for (const Field& field : schema.fields) {
      VisitMemberType(field, [&]<typename T>(std::type_identity<T>) {
        field.In<T>(args.get()) = *static_cast<const T*>((argument++)->value);
      });
    }
    return Invoke(schema, args.get(), handle, config, mode);
  }
  FailType(name,
           ": the ATen backend has no such overload; compile against its <infini/ops/aten.h>");
}

}  // namespace infini::ops::detail
