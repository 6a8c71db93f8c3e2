#include "backends/cuda/captures.h"

#include <memory>
#include <utility>

#include "runtime/fail.h"

namespace infini::gpu {

// It waits for no other device, which may be in a collective that waits for this thread.
void Captures::Begin(void* stream, int device, const std::function<void()>& begin) {
  std::unique_lock lock(mutex_);
  freed_.wait(lock, [&] {
    if (device == kEveryDevice) return freeing_on_.empty();
    return !freeing_on_.contains(device) && !freeing_on_.contains(kEveryDevice);
  });
  begin();
  streams_.insert(stream);
}

void Captures::End(void* stream) {
  std::unique_lock lock(mutex_);
  streams_.erase(stream);
  if (!streams_.empty()) return;
  std::map<void*, Freeing> due = std::exchange(put_off_, {});
  lock.unlock();
  for (auto& [memory, freeing] : due) {
    try {
      Free(memory, freeing.device, std::move(freeing.run));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device fails the next call.
    }
  }
}

void Captures::Free(void* memory, int device, std::function<void()> free) {
  std::unique_lock lock(mutex_);
  if (put_off_.contains(memory)) FailValue("ptr has been freed already");
  if (!streams_.empty()) {
    put_off_.emplace(memory, Freeing{device, std::move(free)});
    return;
  }
  const auto leave = [entry = freeing_on_.insert(device)](Captures* self) {
    const std::scoped_lock relock(self->mutex_);
    self->freeing_on_.erase(entry);
    self->freed_.notify_all();
  };
  lock.unlock();
  const std::unique_ptr<Captures, decltype(leave)> under_way(this, leave);
  free();
}

}  // namespace infini::gpu
