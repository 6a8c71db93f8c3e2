#include "backends/ascend/custom/launch.h"

#include <acl/acl.h>

#include <map>
#include <mutex>

#include "backends/ascend/custom/kernels/element_type.h"
#include "backends/ascend/runtime.h"

namespace infini::ascend {
namespace {

constexpr std::size_t kStatusBytes = 64;

thread_local void* launch_status = nullptr;

}  // namespace

std::int32_t ElementTypeOf(DataType dtype) {
  if (dtype == DataType::kFloat32) return kElementFloat32;
  return dtype == DataType::kFloat16 ? kElementFloat16 : kElementBFloat16;
}

Index PrepareLaunch(const rt::Device& device) {
  struct Chip {
    std::int64_t cores = 0;
    void* status = nullptr;
  };
  static std::mutex mutex;
  static auto* chips = new std::map<int, Chip>;
  const std::scoped_lock lock(mutex);
  Chip& chip = (*chips)[device.index()];
  if (chip.status == nullptr) {
    INFINI_ACL(aclrtGetDeviceInfo, device.index(), ACL_DEV_ATTR_VECTOR_CORE_NUM, &chip.cores);
    chip.status = Runtime().Allocate(kStatusBytes);
  }
  launch_status = chip.status;
  return chip.cores;
}

}  // namespace infini::ascend

// CANN's launchers allocate a few bytes for an overflow flag that nothing reads, and free them at
// once, although a graph would keep their address. The linker sends both calls here instead.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" std::uint32_t __wrap_AllocAscendMemDevice(void** memory, std::uint64_t size) {
  const bool fits = size <= infini::ascend::kStatusBytes;
  *memory = fits ? infini::ascend::launch_status : nullptr;
  return fits ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

extern "C" std::uint32_t __wrap_FreeAscendMemDevice(void* /*memory*/) { return ACL_SUCCESS; }
// NOLINTEND(bugprone-reserved-identifier)
