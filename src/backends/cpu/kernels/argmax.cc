#include "ops/args/argmax.h"

#include <cmath>
#include <type_traits>

#include "backends/cpu/kernels/argmax_row.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

template <typename T>
Index FindLargest(const T* row, Index length) {
  if constexpr (kIsVectorized<T>) {
    return FindLargestFloat(row, length);
  } else {
    Index best = 0;
    for (Index i = 0; i < length; ++i) {
      if constexpr (std::is_same_v<T, double>) {
        if (std::isnan(row[i])) return i;
      }
      if (row[i] > row[best]) best = i;
    }
    return best;
  }
}

// The input with the searched elements along its last axis, and its other axes in order.
Tensor SearchedRows(const ops::ArgmaxArgs& args, rt::Launch& launch) {
  const Tensor& input = args.input;
  if (args.dim) return rt::MoveToLast(input, *args.dim);
  void* flat = input.data();
  if (!input.IsContiguous()) {
    flat = launch.ScratchBytes(input.numel(), input.element_size());
    CopyTensor(input, Tensor(flat, input.shape(), input.dtype()));
  }
  return {flat, {input.numel()}, input.dtype()};
}

void Argmax(const ops::ArgmaxArgs& args, rt::Launch& launch) {
  const Tensor searched = SearchedRows(args, launch);
  const Index length = Extent(searched, -1);
  rt::VisitDataType(searched.dtype(), [&]<typename T>(T) {
    ParallelFor(Count(args.out), length, [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<Stored<T>> rows(searched, memory);
      for (Index row = begin; row < end; ++row) {
        SetIndexAt(args.out, row, FindLargest(rows.Read(row), length));
      }
    });
  });
}

const Registration<Argmax> kArgmax;

}  // namespace
}  // namespace infini::cpu
