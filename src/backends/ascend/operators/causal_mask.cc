#include "backends/ascend/operators/causal_mask.h"

#include <acl/acl.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"

namespace infini::ascend {
namespace {

constexpr std::size_t kSide = 2048;

// ACL's blocking copy waits for no stream, and leaves no work for one to be ordered after.
void* Upload(int device) {
  std::vector<std::int8_t> mask(kSide * kSide, 1);
  for (std::size_t row = 0; row < kSide; ++row) std::fill_n(&mask[row * kSide], row + 1, 0);
  const rt::DeviceGuard guard(Runtime(), device);
  std::unique_ptr<void, decltype(&aclrtFree)> memory(Runtime().Allocate(mask.size()), aclrtFree);
  INFINI_ACL(aclrtMemcpy, memory.get(), mask.size(), mask.data(), mask.size(),
             ACL_MEMCPY_HOST_TO_DEVICE);
  return memory.release();
}

}  // namespace

ops::Tensor CausalMask(const rt::Device& device) {
  static std::mutex mutex;
  static auto* masks = new std::map<int, void*>;
  const std::scoped_lock lock(mutex);
  void*& mask = (*masks)[device.index()];
  if (mask == nullptr) mask = Upload(device.index());
  return {mask, ops::Tensor::Shape{kSide, kSide}, ops::DataType::kInt8, device};
}

}  // namespace infini::ascend
