#include "standin/runtimes.h"

#include <atomic>

namespace standin {

void* NewHandle() {
  static std::atomic<std::uintptr_t> last = 8;
  return reinterpret_cast<void*>(last += 8);  // NOLINT(performance-no-int-to-ptr)
}

int CopyOperand::device() const {
  return allocation_ && allocation_->space == Space::kDevice ? allocation_->device : -1;
}

void* CopyOperand::Bytes(std::size_t count) const {
  if (device() >= 0) return Access(address_, count);
  if (allocation_ && !Find(address_)) throw std::runtime_error("pinned memory has been freed");
  return const_cast<void*>(address_);
}

void WaitOnHost(int device, const std::vector<Mark>& marks, int failed) {
  Count("synchronizes");
  Count("synchronizes on device " + std::to_string(device));
  std::optional<std::string> failure;
  for (const Mark& mark : marks) {
    if (auto reason = Reach(mark)) failure = std::move(reason);
  }
  if (failure) throw Refusal(failed, *failure);
}

}  // namespace standin
