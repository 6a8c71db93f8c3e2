#pragma once

#include <pthread.h>

#include <mutex>

namespace infini {

// A process-wide mutex, one per `Tag`, that a forked child never inherits locked. Do not take one
// of them while holding another: `fork` takes them all, in no set order.
template <typename Tag>
std::mutex& ForkSafeMutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace infini
