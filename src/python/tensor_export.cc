// Our tensors as DLPack capsules.
#include <memory>
#include <type_traits>

#include "python/dlpack.h"
#include "python/tensor.h"

namespace infini::python {
namespace {

template <typename Managed>
struct Export {
  Managed managed{};
  rt::detail::SmallVector<std::int64_t> shape;
  rt::detail::SmallVector<std::int64_t> strides;
  nb::object keeper;
};

// A consumer may call this on any thread, even after the interpreter has gone.
template <typename Managed>
void Delete(Managed* managed) {
  if (!nb::is_alive()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  delete static_cast<Export<Managed>*>(managed->context);
  PyGILState_Release(state);
}

// A consumer renames the capsule when it takes over the duty to call the deleter.
template <typename Managed>
void DeleteIfUnused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kCapsuleName) == 0) return;
  Delete(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName)));
}

template <typename Managed>
nb::object MakeCapsule(const Tensor& tensor, const Managed& header) {
  const rt::TensorView& view = tensor.view;
  auto exported = std::make_unique<Export<Managed>>(
      Export<Managed>{header, view.shape(), view.strides(), tensor.keeper});
  Managed& managed = exported->managed;
  managed.tensor = {view.data(),
                    dlpack::ToDlpack(view.device()),
                    static_cast<std::int32_t>(view.ndim()),
                    dlpack::ToDlpack(view.dtype()),
                    exported->shape.data(),
                    exported->strides.data(),
                    0};
  managed.deleter = Delete<Managed>;
  nb::object capsule =
      Checked(PyCapsule_New(&managed, Managed::kCapsuleName, DeleteIfUnused<Managed>));
  managed.context = exported.release();
  return capsule;
}

}  // namespace

nb::object ExportDlpack(const Tensor& tensor, std::uint64_t flags) {
  dlpack::ManagedTensor header{};
  header.version = dlpack::kVersion;
  header.flags = flags | (tensor.access == Access::kReadOnly ? dlpack::kReadOnly : 0);
  return MakeCapsule(tensor, header);
}

nb::object ExportLegacyDlpack(const Tensor& tensor) {
  if (tensor.access == Access::kReadOnly) {
    throw nb::buffer_error("a read-only tensor needs max_version=(1, 0) or later");
  }
  return MakeCapsule(tensor, dlpack::LegacyManagedTensor{});
}

}  // namespace infini::python
