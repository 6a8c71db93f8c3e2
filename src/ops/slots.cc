#include "ops/slots.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "infini/ops/operator.h"
#include "ops/compositions/forms.h"
#include "runtime/aten_backend.h"
#include "runtime/fail.h"
#include "runtime/platforms.h"
#include "runtime/registry.h"

namespace infini::ops::detail {
namespace {

// By schema id, each in ascending order of slot.
using Table = std::vector<std::vector<rt::Kernel>>;

void Insert(const rt::Kernel& kernel, Table& table) {
  std::vector<rt::Kernel>& kernels = table[SchemaNamed(kernel.operator_name).id];
  const auto is_higher = [&](const rt::Kernel& other) { return other.slot > kernel.slot; };
  kernels.insert(std::find_if(kernels.begin(), kernels.end(), is_higher), kernel);
}

std::unique_ptr<Table> BuildTable(const rt::Backend& backend, Device::Type type) {
  auto table = std::make_unique<Table>(Schemas().size() + PrimitiveSchemas().size());
  for (const rt::Kernel& kernel : backend.kernels) Insert(kernel, *table);
  const auto has_kernel = [&](const Schema& schema) { return !(*table)[schema.id].empty(); };
  for (const rt::Kernel& kernel : compose::KernelsGiven(has_kernel)) Insert(kernel, *table);
  // Last, so that no composition is offered on the strength of ATen's kernels.
  if (rt::AtenServes(type)) {
    for (const rt::Kernel& kernel : rt::AtenBackend()->kernels) Insert(kernel, *table);
  }
  return table;
}

const std::vector<rt::Kernel>& KernelsOf(const Schema& schema, Device::Type type) {
  static std::array<std::atomic<const Table*>, rt::kPlatformCount> tables{};
  const rt::Backend& backend = rt::PlatformBackend(type);
  std::atomic<const Table*>& published = tables[static_cast<std::size_t>(type)];
  const Table* table = published.load(std::memory_order_acquire);
  if (table == nullptr) {
    std::unique_ptr<Table> built = BuildTable(backend, type);
    if (published.compare_exchange_strong(table, built.get())) table = built.release();
  }
  return (*table)[schema.id];
}

bool Accepts(const rt::Kernel& kernel, const void* args, const rt::Launch& launch) {
  return kernel.declines == nullptr || kernel.declines(args, launch) == nullptr;
}

std::string SlotName(std::size_t slot) {
  if (slot == compose::kSlot) return "the composed slot";
  if (slot == rt::kAtenSlot) return "the ATen slot";
  return Concat("slot ", slot);
}

// What to add to an error that the ATen slot might have spared the caller.
std::string AtenHint(Device::Type type, const Config& config) {
  const bool other_slot =
      config.has_implementation_index() && config.implementation_index() != rt::kAtenSlot;
  if (other_slot || rt::AtenServes(type)) return "";
  if (rt::AtenBackend() == nullptr) return Concat("; ", rt::AtenAbsence());
  return Concat("; the ATen backend was built without a stream adapter for ", type);
}

[[noreturn]] void FailNoKernel(const Schema& schema, const void* args, const rt::Launch& launch,
                               const Config& config) {
  const Device::Type type = launch.device().type();
  const std::size_t asked = config.implementation_index();
  std::vector<std::string> reasons;
  for (const rt::Kernel& kernel : KernelsOf(schema, type)) {
    if (config.has_implementation_index() && kernel.slot != asked) continue;
    reasons.push_back(Concat(SlotName(kernel.slot), " ", kernel.declines(args, launch)));
  }
  if (!reasons.empty()) {
    Fail(Error::Kind::kNotSupported, "cannot run this call on ", type, ": ", Join(reasons, "; "));
  }
  const std::vector<std::size_t> slots = ActiveSlots(schema.name, type);
  const std::string hint = AtenHint(type, config);
  if (slots.empty()) FailValue("there is no implementation for ", type, hint);
  FailValue("implementation_index must be one of [", Join(slots), "] on ", type, ", but is ", asked,
            hint);
}

}  // namespace

const Schema& SchemaNamed(std::string_view name) {
  for (const std::span<const Schema> schemas : {Schemas(), PrimitiveSchemas()}) {
    for (const Schema& schema : schemas) {
      if (schema.name == name) return schema;
    }
  }
  FailValue("there is no operator named ", name);
}

const rt::Kernel& PickKernel(const Schema& schema, const void* args, const rt::Launch& launch,
                             const Config& config) {
  for (const rt::Kernel& kernel : KernelsOf(schema, launch.device().type())) {
    if (config.has_implementation_index() && kernel.slot != config.implementation_index()) continue;
    if (Accepts(kernel, args, launch)) return kernel;
  }
  FailNoKernel(schema, args, launch, config);
}

const rt::Kernel& PickNextKernel(const Schema& schema, const void* args, const rt::Launch& launch,
                                 const Config& config, const rt::Kernel& declined,
                                 std::string_view reason) {
  const Device::Type type = launch.device().type();
  for (const rt::Kernel& kernel : KernelsOf(schema, type)) {
    if (config.has_implementation_index() || kernel.slot <= declined.slot) continue;
    if (Accepts(kernel, args, launch)) return kernel;
  }
  Fail(Error::Kind::kNotSupported, "cannot run this call on ", type, ": ", SlotName(declined.slot),
       " ", reason);
}

std::vector<std::size_t> ActiveSlots(std::string_view name, Device::Type type) {
  std::vector<std::size_t> slots;
  if (rt::TryLoadBackend(Device::StringFromType(type)).backend == nullptr) return slots;
  for (const rt::Kernel& kernel : KernelsOf(SchemaNamed(name), type)) slots.push_back(kernel.slot);
  // A slot may have several kernels, which are asked in turn.
  slots.erase(std::unique(slots.begin(), slots.end()), slots.end());
  return slots;
}

}  // namespace infini::ops::detail
