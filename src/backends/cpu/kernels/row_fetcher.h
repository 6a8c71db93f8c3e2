// Fetches some heads of `kRows` rows of a cache, as two streams in the order of memory. A kernel
// that reads them head by head would otherwise outwit the processor's own fetching.
#pragma once

#include <utility>

#include "backends/cpu/kernels/lookahead.h"

namespace infini::cpu {

template <typename T, Index kRows>
class RowFetcher {
 public:
  RowFetcher(const T* const* rows, const Tensor& cache, Index first_head, Index heads)
      : rows_(rows),
        head_stride_(cache.stride(2) * Index{sizeof(T)}),
        run_bytes_(Extent(cache, 3) * Index{sizeof(T)}),
        runs_(heads),
        start_(first_head * head_stride_) {
    // Heads that lie together are one run.
    if (head_stride_ == run_bytes_ && heads > 0) run_bytes_ *= std::exchange(runs_, 1);
  }

  INFINI_INLINE void Fetch(Index lines) {
    for (; lines > 0 && runs_ > 0; lines -= 2) {
      Prefetch<Cache::kLevel1>(rows_[row_], start_ + done_);
      Prefetch<Cache::kLevel1>(rows_[row_ + kRows / 2], start_ + done_);
      done_ += kCacheLine;
      if (done_ < run_bytes_) continue;
      done_ = 0;
      if (++row_ < kRows / 2) continue;
      row_ = 0;
      start_ += head_stride_;
      --runs_;
    }
  }

 private:
  const T* const* rows_;
  Index head_stride_;
  Index run_bytes_;
  Index runs_;
  Index start_;
  Index row_ = 0;
  Index done_ = 0;
};

}  // namespace infini::cpu
