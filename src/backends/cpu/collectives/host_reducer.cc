#include "runtime/host_reducer.h"

#include "backends/cpu/collectives/reducer.h"

namespace infini::cpu {
namespace {

void ReduceToOne(rt::DataType dtype, ccl::Reduction reduction, std::span<const void* const> inputs,
                 void* output, std::size_t size) {
  Reduce({dtype, reduction, inputs, {&output, 1}}, size);
}

[[gnu::constructor]] void LendReducer() { rt::SetHostReducer(ReduceToOne); }

}  // namespace
}  // namespace infini::cpu
