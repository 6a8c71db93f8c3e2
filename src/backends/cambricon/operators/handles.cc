#include "backends/cambricon/operators/handles.h"

#include <map>
#include <mutex>
#include <vector>

#include "backends/cambricon/operators/descriptors.h"
#include "backends/cambricon/queue.h"
#include "backends/cambricon/runtime.h"
#include "runtime/fail.h"
#include "runtime/fork_safe_mutex.h"

namespace infini::cambricon {
namespace {

// Never destroyed: at exit, CNRT may have shut down first.
std::vector<cnnlHandle_t>& IdleHandles(int device) {
  static auto* const handles = new std::map<int, std::vector<cnnlHandle_t>>();
  return (*handles)[device];
}

cnnlHandle_t TakeIdle(int device) {
  const std::scoped_lock lock(ForkSafeMutex<BorrowedHandle>());
  std::vector<cnnlHandle_t>& idle = IdleHandles(device);
  if (idle.empty()) return nullptr;
  cnnlHandle_t handle = idle.back();
  idle.pop_back();
  return handle;
}

}  // namespace

BorrowedHandle::BorrowedHandle(const rt::Launch& launch)
    : device_(launch.device().index()), handle_(TakeIdle(device_)) {
  if (handle_ == nullptr) {
    if (Runtime().IsCapturing(launch.stream())) {
      Fail(Error::Kind::kNotSupported,
           "a CNNL handle cannot be made during graph capture: run the call once beforehand");
    }
    INFINI_CNNL(cnnlCreate, &handle_);
  }
  const cnnlStatus_t status = cnnlSetQueue(handle_, QueueOf(launch.stream()));
  if (status != CNNL_STATUS_SUCCESS) Return();
  CheckCnnl(status, "cnnlSetQueue");
}

BorrowedHandle::~BorrowedHandle() { Return(); }

void BorrowedHandle::Return() noexcept {
  const std::scoped_lock lock(ForkSafeMutex<BorrowedHandle>());
  IdleHandles(device_).push_back(handle_);
}

}  // namespace infini::cambricon
