// Fetching memory ahead of its use.
#pragma once

#include <algorithm>

#include "backends/cpu/isa.h"
#include "backends/cpu/kernels/matrix.h"

namespace infini::cpu {

enum class Cache : std::uint8_t { kLevel1, kLevel2 };

// Brings the line `bytes` past `base`, which need not be valid memory, to that cache.
template <Cache kCache = Cache::kLevel2>
INFINI_INLINE void Prefetch(const void* base, Index bytes) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + bytes;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array.
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kCache == Cache::kLevel1 ? 3 : 2);
}

// Zen 5 reads memory fastest as one or two streams, fetched far ahead, where Zen 4 wants four and
// Ice Lake eight. With narrower vectors, so few sums would not keep up with memory.
inline bool PrefersFewStreams() { return kLanes == 16 && ProcessorIsAmd() && !ProcessorIsZen4(); }

// Prefetches a block over a number of turns, a few lines each: a burst would stall other loads.
class Lookahead {
 public:
  Lookahead() = default;

  Lookahead(const Matrix& block, Index turns) {
    const Matrix lines = block.column_stride == 1 ? block : block.T();
    if (lines.column_stride != 1) return;
    start_ = lines.data;
    row_bytes_ = lines.row_stride * lines.element_size();
    const bool aligned = (reinterpret_cast<std::intptr_t>(start_) | row_bytes_) % kCacheLine == 0;
    lines_per_row_ = CeilDiv(lines.columns * lines.element_size(), kCacheLine) + (aligned ? 0 : 1);
    remaining_ = lines_per_row_ * lines.rows;
    lines_per_turn_ = CeilDiv(remaining_, std::max<Index>(turns, 1));
  }

  INFINI_INLINE void Turn() {
    for (Index i = std::min(lines_per_turn_, remaining_); i > 0; --i, --remaining_) {
      Prefetch(start_, offset_ + line_ * kCacheLine);
      if (++line_ == lines_per_row_) {
        line_ = 0;
        offset_ += row_bytes_;
      }
    }
  }

 private:
  const char* start_ = nullptr;
  Index row_bytes_ = 0;
  Index lines_per_row_ = 0;
  Index lines_per_turn_ = 0;
  Index remaining_ = 0;
  Index offset_ = 0;
  Index line_ = 0;
};

}  // namespace infini::cpu
