#include "python/tensor_types.h"

#include <array>
#include <utility>

#include "python/tensor.h"

namespace infini::python {
namespace {

using Family = TensorType::Family;

// `module.name` if the type derives from it. Imports nothing: an instance implies the module.
nb::object BaseNamed(nb::handle type, const char* module, const char* name) {
  PyObject* imported = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  if (imported == nullptr) return {};
  nb::object base = nb::getattr(imported, name, nb::none());
  const bool derives =
      base.is_type() && PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()),
                                         reinterpret_cast<PyTypeObject*>(base.ptr())) != 0;
  return derives ? base : nb::object();
}

const dlpack::ExchangeTable* TableOf(nb::handle type) {
  using dlpack::ExchangeTable;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), ExchangeTable::kCapsuleName) == 0) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(
      PyCapsule_GetPointer(capsule.ptr(), ExchangeTable::kCapsuleName));
  while (table != nullptr && table->version.major != dlpack::kVersion.major) table = table->older;
  return table;
}

TensorType Classify(nb::handle type) {
  if (type.is(nb::type<Tensor>())) return {Family::kOurs, nullptr};
  if (BaseNamed(type, "numpy", "ndarray").is_valid()) return {Family::kNumpy, nullptr};
  const nb::object torch = BaseNamed(type, "torch", "Tensor");
  if (!torch.is_valid()) return {Family::kOther, TableOf(type)};
  const auto dispatch_of = [](nb::handle of) {
    return nb::getattr(of, "__torch_dispatch__", nb::none());
  };
  if (!dispatch_of(type).is(dispatch_of(torch))) return {Family::kTorchWrapper, nullptr};
  return {Family::kTorch, TableOf(type)};
}

// An entry holds a reference to its type, so that no other can take the address.
struct CacheEntry {
  nb::handle key;
  TensorType type;
};
std::array<CacheEntry, 16> cache;
std::size_t oldest_entry = 0;

[[gnu::noinline]] TensorType Remember(nb::handle key) {
  const TensorType type = Classify(key);
  CacheEntry& entry = cache[oldest_entry++ % cache.size()];
  std::exchange(entry, {key.inc_ref(), type}).key.dec_ref();
  return type;
}

}  // namespace

TensorType TensorTypeOf(nb::handle object) {
  for (const CacheEntry& entry : cache) {
    if (entry.key.is(object.type())) return entry.type;
  }
  return Remember(object.type());
}

bool IsTensor(nb::handle object) {
  const TensorType type = TensorTypeOf(object);
  if (type.family != Family::kOther || type.table != nullptr) return true;
  return !object.is_type() &&
         (nb::hasattr(object, "data_ptr") || nb::hasattr(object, "__dlpack__"));
}

}  // namespace infini::python
