// The position of the largest float in a row.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/reductions.h"

namespace infini::cpu {

// The first of equals; NaN wins.
template <typename T>
Index FindLargestFloat(const T* row, Index length) {
  const float largest = MaxOver(length, [=](Index i, auto lanes) { return lanes.Load(row + i); });
  Index first = length;
  for (Index i = 0; i < length; i += kLanes) {
    const Vec values =
        i + kLanes <= length ? Load(row + i) : LoadFirst(row + i, length - i, -kInfinity);
    if (LaneBits(values < largest) == (1U << kLanes) - 1) continue;
    if (const unsigned int nans = LaneBits(~(values <= kInfinity)))
      return i + std::countr_zero(nans);
    first = std::min<Index>(first, i + std::countr_zero(LaneBits(values == largest)));
  }
  return first;
}

}  // namespace infini::cpu
