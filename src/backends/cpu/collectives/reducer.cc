#include "backends/cpu/collectives/reducer.h"

#include <cstdint>
#include <iterator>

#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// Set while the backend loads, before any rank exists.
Reducer chosen_reducer = nullptr;

}  // namespace

void SetReducer(Reducer reducer) noexcept { chosen_reducer = reducer; }

void ReduceInParallel(const ReduceJob& job, std::size_t begin, std::size_t end) {
  ParallelFor(
      static_cast<std::int64_t>(end - begin), std::ssize(job.inputs),
      [&](std::int64_t from, std::int64_t to) { chosen_reducer(job, begin + from, begin + to); });
}

}  // namespace infini::cpu
