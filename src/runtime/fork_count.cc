#include "runtime/fork_count.h"

#include <pthread.h>

#include <atomic>

namespace infini {
namespace {

std::atomic<int> fork_count{0};

[[gnu::constructor]] void CountForks() {
  pthread_atfork(nullptr, nullptr, [] { fork_count.fetch_add(1, std::memory_order_relaxed); });
}

}  // namespace

int ForkCount() noexcept { return fork_count.load(std::memory_order_relaxed); }

}  // namespace infini
