// For kernels that pass over a row several times. The threads of one `threadIdx.y` share the row.
#pragma once

#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/row_access.h"

namespace infini::gpu {

inline constexpr int kMaxRowThreads = 512;
// Each thread has this many loads in flight, and keeps them in registers.
inline constexpr int kHeldUnits = 4;

// For one or more rows of `units` packs or elements each.
inline Grid RowGrid(Index rows, Index units) {
  constexpr Index kLeastThreads = 128;
  // Too few rows to fill a device are spread thinly, which shortens each thread's work.
  constexpr Index kManyRows = 256;
  const Index wanted = CeilDiv(units, rows < kManyRows ? 1 : kHeldUnits);
  const Index step = wanted <= kLeastThreads / 2 ? kGroupLanes : kLeastThreads;
  const Index lanes = Clamp<Index>(RoundUp(wanted, step), kGroupLanes, kMaxRowThreads);
  const Index height = Max<Index>(kLeastThreads / lanes, 1);
  // Rows past the cap of one grid axis go to a second: a loop over them would cost registers.
  const Index layers = CeilDiv(rows, height * BlocksFor(rows, height));
  return {dim3(BlocksFor(rows, height * layers), static_cast<unsigned>(layers)),
          dim3(static_cast<unsigned>(lanes), static_cast<unsigned>(height))};
}

// Calls `body(row, is_real)` for the rows of a `RowGrid`. Threads past the last row get that row
// and false: they must touch nothing, but join the reductions.
template <typename Body>
GPU_INLINE void ForEachRow(Index rows, Body body) {
  const Index row = (Index{blockIdx.y} * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y;
  body(Min(row, rows - 1), row < rows);
}

// This thread's share of the first `units` units of a row. What does not fit in registers is read
// again on each pass.
template <typename Row>
class HeldRow {
 public:
  using Stored = typename Row::Stored;

  GPU_INLINE HeldRow(const Row& row, Index units) : row_(row), units_(units) {
    ForEachHeld([&](int k, Index unit) { Hold(k, row_.Load(unit)); });
  }

  // Calls `body(unit, pack)`.
  template <typename Body>
  GPU_INLINE void ForEach(Body body) const {
    ForEachHeld([&](int k, Index unit) { body(unit, Held(k)); });
    ForEachOther([&](Index unit) { body(unit, row_.Load(unit)); });
  }

  // Calls `body(column, value)`.
  template <typename Body>
  GPU_INLINE void ForEachValue(Body body) const {
    ForEach([&](Index unit, const Stored& pack) {
#pragma unroll
      for (int i = 0; i < Row::kCount; ++i) body(unit * Row::kCount + i, ToFloat(pack[i]));
    });
  }

  // Writes the sum of the two rows to `sum`, and holds that row from then on.
  GPU_INLINE void Add(const Row& other, const Row& sum) {
    const HeldRow addend(other, units_);
    const auto add = [&](Index unit, const Stored& a, const Stored& b) {
      const Stored total = Rounded(sum, [&](int i) { return ToFloat(a[i]) + ToFloat(b[i]); });
      sum.Store(unit, total);
      return total;
    };
    ForEachHeld([&](int k, Index unit) { Hold(k, add(unit, Held(k), addend.Held(k))); });
    ForEachOther([&](Index unit) { add(unit, row_.Load(unit), other.Load(unit)); });
    row_ = sum;
  }

 private:
  using Compact = typename Row::Compact;

  GPU_INLINE void Hold(int k, const Stored& pack) { held_[k] = BitCast<Compact>(pack); }
  GPU_INLINE Stored Held(int k) const { return BitCast<Stored>(held_[k]); }

  template <typename Body>
  GPU_INLINE void ForEachHeld(Body body) const {
#pragma unroll
    for (int k = 0; k < kHeldUnits; ++k) {
      const unsigned unit = threadIdx.x + k * blockDim.x;
      if (unit < units_) body(k, unit);
    }
  }

  template <typename Body>
  GPU_INLINE void ForEachOther(Body body) const {
#pragma unroll 1
    for (Index unit = threadIdx.x + kHeldUnits * blockDim.x; unit < units_; unit += blockDim.x) {
      body(unit);
    }
  }

  Row row_;
  Index units_;
  Compact held_[kHeldUnits] = {};
};

}  // namespace infini::gpu
