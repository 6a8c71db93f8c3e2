// The reduction loop, which the library of the chosen instruction set supplies.
#pragma once

#include <cstddef>
#include <span>

#include "ccl/call.h"
#include "infini/export.h"

namespace infini::cpu {

// Inputs are combined in their order, and each output gets the same bits. An output may be one of
// the inputs.
struct ReduceJob {
  rt::DataType dtype;
  ccl::Reduction reduction;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
};

// Does elements [begin, end) of a job.
using Reducer = void (*)(const ReduceJob& job, std::size_t begin, std::size_t end);

INFINI_EXPORT void SetReducer(Reducer reducer) noexcept;

// Do the first `size` bytes of a job: on the calling thread, or on its share of the threads.
void Reduce(const ReduceJob& job, std::size_t size);
void ReduceInParallel(const ReduceJob& job, std::size_t size);

}  // namespace infini::cpu
