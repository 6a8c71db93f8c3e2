#include "python/torch_abi.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "runtime/fail.h"

namespace infini::python {
namespace {

class StableAbi {
 public:
  StableAbi() : library_(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD)) {
    Find(from_python_, "torch_tensor_from_pyobject");
    Find(release_, "aoti_torch_delete_tensor_object");
    Find(is_neg_, "torch_is_neg");
    Find(layout_, "aoti_torch_get_layout");
    Find(device_type_, "aoti_torch_get_device_type");
    Find(device_index_, "aoti_torch_get_device_index");
    Find(dtype_, "aoti_torch_get_dtype");
    Find(rank_, "aoti_torch_get_dim");
    Find(sizes_, "aoti_torch_get_sizes");
    Find(strides_, "aoti_torch_get_strides");
    Find(data_, "aoti_torch_get_data_ptr");
    Find(offset_, "aoti_torch_get_storage_offset");
    strided_ = Constant("aoti_torch_layout_strided");
    cpu_ = Constant("aoti_torch_device_type_cpu");
    cuda_ = Constant("aoti_torch_device_type_cuda");
    for (std::size_t i = 0; i < dtypes_.size(); ++i) {
      dtypes_[i] = Constant(Concat("aoti_torch_dtype_", static_cast<rt::DataType>(i)));
    }
  }

  bool Read(nb::handle object, rt::TensorView& view) const {
    void* tensor = nullptr;
    if (library_ == nullptr || from_python_(object.ptr(), &tensor) != 0) return false;
    const std::unique_ptr<void, decltype(release_)> reference(tensor, release_);
    return Describe(tensor, view);
  }

 private:
  bool Describe(void* tensor, rt::TensorView& view) const {
    bool negated = false;
    std::int32_t layout = 0;
    std::int32_t type = 0;
    std::int32_t index = 0;
    std::int32_t dtype_code = 0;
    if (is_neg_(tensor, &negated) != 0 || negated || layout_(tensor, &layout) != 0 ||
        layout != strided_ || device_type_(tensor, &type) != 0 ||
        dtype_(tensor, &dtype_code) != 0 ||
        (type != cpu_ && (type != cuda_ || device_index_(tensor, &index) != 0))) {
      return false;
    }
    const auto* found = std::find(dtypes_.begin(), dtypes_.end(), dtype_code);
    std::int64_t rank = 0;
    std::int64_t offset = 0;
    std::int64_t* sizes = nullptr;
    std::int64_t* strides = nullptr;
    void* data = nullptr;
    if (found == dtypes_.end() || sizes_(tensor, &sizes) != 0 || strides_(tensor, &strides) != 0 ||
        rank_(tensor, &rank) != 0 || data_(tensor, &data) != 0 || offset_(tensor, &offset) != 0) {
      return false;
    }
    const auto dtype = static_cast<rt::DataType>(found - dtypes_.begin());
    const bool storage_is_null =
        reinterpret_cast<std::uintptr_t>(data) == offset * rt::ElementSize(dtype);
    if (storage_is_null) return false;
    const rt::Device device =
        type == cpu_ ? rt::Device() : rt::Device(rt::Device::TypeFromString("cuda"), index);
    // In place: moving a view that was just written stalls on its own stores.
    std::destroy_at(&view);
    std::construct_at(&view, data, std::span(sizes, rank), dtype, device, std::span(strides, rank));
    return true;
  }

  // Returns 0 on success.
  template <typename Result>
  using Getter = std::int32_t (*)(void* tensor, Result* result);

  template <typename Function>
  void Find(Function& function, const std::string& name) {
    if (library_ != nullptr) function = reinterpret_cast<Function>(dlsym(library_, name.c_str()));
    if (function == nullptr) library_ = nullptr;
  }

  std::int32_t Constant(const std::string& name) {
    std::int32_t (*function)() = nullptr;
    Find(function, name);
    return function != nullptr ? function() : 0;
  }

  // Null unless it has every function.
  void* library_;
  Getter<void*> from_python_ = nullptr;
  std::int32_t (*release_)(void* tensor) = nullptr;
  Getter<bool> is_neg_ = nullptr;
  Getter<std::int32_t> layout_ = nullptr;
  Getter<std::int32_t> device_type_ = nullptr;
  Getter<std::int32_t> device_index_ = nullptr;
  Getter<std::int32_t> dtype_ = nullptr;
  Getter<std::int64_t> rank_ = nullptr;
  Getter<std::int64_t*> sizes_ = nullptr;
  Getter<std::int64_t*> strides_ = nullptr;
  Getter<void*> data_ = nullptr;
  Getter<std::int64_t> offset_ = nullptr;

  std::int32_t strided_ = 0;
  std::int32_t cpu_ = 0;
  std::int32_t cuda_ = 0;
  // PyTorch's code for each of our dtypes.
  std::array<std::int32_t, static_cast<std::size_t>(rt::DataType::kBool) + 1> dtypes_{};
};

}  // namespace

bool TryReadByStableAbi(nb::handle tensor, rt::TensorView& view) {
  static const StableAbi abi;
  return abi.Read(tensor, view);
}

}  // namespace infini::python
