// Whether strided tensors share memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "infini/ops/types.h"

namespace infini::ops::detail {

// The bytes from a tensor's lowest element to the end of its highest.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  std::size_t size() const { return end - begin; }
  bool Meets(const ByteRange& other) const { return begin < other.end && other.begin < end; }
};

// Empty for a tensor with no elements. Throws if its sizes or offsets do not fit in 63 bits.
ByteRange RangeOf(const Tensor& tensor);

bool IsSameView(const Tensor& a, const Tensor& b);

// Both are exact for slices and permutations, such as the parts of a fused QKV tensor. A layout
// too tangled to decide quickly counts as overlapping.
INFINI_EXPORT bool Overlaps(const Tensor& a, const Tensor& b);
INFINI_EXPORT bool OverlapsItself(const Tensor& tensor);

}  // namespace infini::ops::detail
