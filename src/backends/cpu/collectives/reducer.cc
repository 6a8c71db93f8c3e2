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

void Reduce(const ReduceJob& job, std::size_t size) {
  chosen_reducer(job, 0, size / rt::ElementSize(job.dtype));
}

void ReduceInParallel(const ReduceJob& job, std::size_t size) {
  ParallelFor(static_cast<std::int64_t>(size / rt::ElementSize(job.dtype)), std::ssize(job.inputs),
              [&](std::int64_t begin, std::int64_t end) { chosen_reducer(job, begin, end); });
}

}  // namespace infini::cpu
