// RMS normalisation of one vector core's share of the rows, computed in f32.
#pragma once

#include "element_type.h"
#include "kernel_operator.h"
#include "tiles.h"

namespace infini::ascend::device {

// Dense rows, `stride` elements apart.
struct Rows {
  GM_ADDR data;
  int64_t stride;
};

struct Normalization {
  Rows input;
  // Added to the input and replaced by the sum, in the fused form.
  Rows residual;
  // May be the input.
  Rows out;
  // Null for ones.
  GM_ADDR weight;
  int32_t weight_type;
  int64_t rows;
  int64_t length;
  float inverse_length;
  float eps;
};

template <typename T, bool kFused>
class RowNormalizer {
 public:
  __aicore__ inline RowNormalizer(AscendC::TPipe& pipe, const Normalization& job)
      : pipe_(pipe), job_(job) {
    pipe.InitBuffer(inputs_, kBuffers, kTile * sizeof(T));
    pipe.InitBuffer(outs_, kBuffers, kTile * sizeof(T));
    if constexpr (kFused) {
      pipe.InitBuffer(residuals_, kBuffers, kTile * sizeof(T));
      pipe.InitBuffer(sums_, kBuffers, kTile * sizeof(T));
    }
    // One is enough: a weight leaves it for `weights_` before the next is fetched.
    pipe.InitBuffer(raw_weights_, 1, kTile * sizeof(float));
    pipe.InitBuffer(floats_, (3 * kTile + kReduceScratch + 2 * kBlock) * sizeof(float));
    values_ = floats_.Get<float>();
    work_ = values_[kTile];
    weights_ = work_[kTile];
    reduce_scratch_ = weights_[kTile];
    tile_squares_ = reduce_scratch_[kReduceScratch];
    row_squares_ = tile_squares_[kBlock];
  }

  __aicore__ inline void Run() {
    const int64_t cores = AscendC::GetBlockNum();
    const int64_t core = AscendC::GetBlockIdx();
    const int64_t begin = job_.rows * core / cores;
    const int64_t end = job_.rows * (core + 1) / cores;
    if (begin == end) return;
    if (job_.length <= kTile) {
      NormalizeShortRows(begin, end);
    } else {
      for (int64_t row = begin; row < end; ++row) NormalizeLongRow(row);
    }
  }

 private:
  // The unified buffer has 192 KiB, of which the last 8 are left to the vendor's library.
  static constexpr int32_t kBudgetBytes = 184 * 1024;
  static constexpr int32_t kBlock = 32 / sizeof(float);
  static constexpr int32_t kReduceScratch = 128;
  static constexpr int32_t kFixedBytes = (kReduceScratch + 2 * kBlock) * sizeof(float);
  static constexpr int32_t kBytesPerElement =
      (kFused ? 4 : 2) * kBuffers * sizeof(T) + 4 * sizeof(float);
  static constexpr int32_t kTile = (kBudgetBytes - kFixedBytes) / kBytesPerElement / 256 * 256;
  static_assert(kTile <= 64 * kReduceScratch, "ReduceSum may need a float for every 64");

  // Each row is read once, and the weight once for them all.
  __aicore__ inline void NormalizeShortRows(int64_t begin, int64_t end) {
    const int32_t count = CountFrom(0);
    FetchWeight(0);
    Fetch(begin, 0);
    TakeWeight(count);
    for (int64_t row = begin; row < end; ++row) {
      if (row + 1 < end) Fetch(row + 1, 0);
      Take(count);
      SumSquares(row_squares_, count);
      Store(row, 0, Scale());
    }
  }

  // The second pass forms the sum again. Reading back a stored one would have to wait for the
  // stores, which nothing orders with loads.
  __aicore__ inline void NormalizeLongRow(int64_t row) {
    Fetch(row, 0);
    for (int64_t start = 0; start < job_.length; start += kTile) {
      Fetch(row, start + kTile < job_.length ? start + kTile : 0);
      Take(CountFrom(start));
      SumSquares(start == 0 ? row_squares_ : tile_squares_, CountFrom(start));
      if (start == 0) continue;
      AscendC::Add(row_squares_, row_squares_, tile_squares_, 1);
      AscendC::PipeBarrier<PIPE_V>();
    }
    FetchWeight(0);
    const float scale = Scale();
    for (int64_t start = 0; start < job_.length; start += kTile) {
      TakeWeight(CountFrom(start));
      if (start + kTile < job_.length) {
        Fetch(row, start + kTile);
        FetchWeight(start + kTile);
      }
      Take(CountFrom(start));
      Store(row, start, scale);
    }
  }

  __aicore__ inline int32_t CountFrom(int64_t start) const {
    const int64_t rest = job_.length - start;
    return rest < kTile ? static_cast<int32_t>(rest) : kTile;
  }

  __aicore__ inline void Fetch(int64_t row, int64_t start) {
    const int32_t count = CountFrom(start);
    FetchTile<T>(inputs_, job_.input.data, row * job_.input.stride + start, count);
    if constexpr (kFused) {
      FetchTile<T>(residuals_, job_.residual.data, row * job_.residual.stride + start, count);
    }
  }

  // Leaves the tile to normalise in `values_`.
  __aicore__ inline void Take(int32_t count) {
    TakeTile<T>(inputs_, values_, count);
    if constexpr (kFused) {
      TakeTile<T>(residuals_, work_, count);
      AscendC::Add(values_, values_, work_, count);
      AscendC::PipeBarrier<PIPE_V>();
      if constexpr (sizeof(T) < sizeof(float)) {
        // What is normalised is the sum as it is stored.
        const AscendC::LocalTensor<T> rounded = work_.ReinterpretCast<T>();
        Narrow(rounded, values_, count);
        Widen(values_, rounded, count);
      }
    }
  }

  __aicore__ inline void FetchWeight(int64_t start) {
    if (job_.weight == nullptr) return;
    if (job_.weight_type == kElementFloat32) {
      FetchTile<float>(raw_weights_, job_.weight, start, CountFrom(start));
    } else if (job_.weight_type == kElementFloat16) {
      FetchTile<half>(raw_weights_, job_.weight, start, CountFrom(start));
    } else {
      FetchTile<bfloat16_t>(raw_weights_, job_.weight, start, CountFrom(start));
    }
  }

  __aicore__ inline void TakeWeight(int32_t count) {
    if (job_.weight == nullptr) return;
    if (job_.weight_type == kElementFloat32) {
      TakeTile<float>(raw_weights_, weights_, count);
    } else if (job_.weight_type == kElementFloat16) {
      TakeTile<half>(raw_weights_, weights_, count);
    } else {
      TakeTile<bfloat16_t>(raw_weights_, weights_, count);
    }
  }

  __aicore__ inline void SumSquares(const Floats& sum, int32_t count) {
    AscendC::Mul(work_, values_, values_, count);
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::ReduceSum(sum, work_, reduce_scratch_, count);
    AscendC::PipeBarrier<PIPE_V>();
  }

  // A root and a division, because `Rsqrt` is only approximate.
  __aicore__ inline float Scale() {
    AscendC::Muls(row_squares_, row_squares_, job_.inverse_length, 1);
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::Adds(row_squares_, row_squares_, job_.eps, 1);
    AscendC::PipeBarrier<PIPE_V>();
    AscendC::Sqrt(row_squares_, row_squares_, 1);
    Await<AscendC::HardEvent::V_S>(pipe_);
    const float scale = 1.0F / row_squares_.GetValue(0);
    Await<AscendC::HardEvent::S_V>(pipe_);
    return scale;
  }

  __aicore__ inline void Store(int64_t row, int64_t start, float scale) {
    const int32_t count = CountFrom(start);
    if constexpr (kFused) {
      StoreTile<T>(sums_, values_, job_.residual.data, row * job_.residual.stride + start, count);
    }
    AscendC::Muls(values_, values_, scale, count);
    AscendC::PipeBarrier<PIPE_V>();
    if (job_.weight != nullptr) {
      AscendC::Mul(values_, values_, weights_, count);
      AscendC::PipeBarrier<PIPE_V>();
    }
    StoreTile<T>(outs_, values_, job_.out.data, row * job_.out.stride + start, count);
  }

  AscendC::TPipe& pipe_;
  Normalization job_;
  InputQueue inputs_;
  InputQueue residuals_;
  InputQueue raw_weights_;
  OutputQueue outs_;
  OutputQueue sums_;
  AscendC::TBuf<AscendC::TPosition::VECCALC> floats_;
  Floats values_;
  Floats work_;
  Floats weights_;
  Floats reduce_scratch_;
  Floats tile_squares_;
  Floats row_squares_;
};

template <bool kFused>
__aicore__ inline void Normalize(const Normalization& job, int32_t element_type) {
  AscendC::TPipe pipe;
  if (element_type == kElementFloat32) {
    RowNormalizer<float, kFused>(pipe, job).Run();
  } else if (element_type == kElementFloat16) {
    RowNormalizer<half, kFused>(pipe, job).Run();
  } else {
    RowNormalizer<bfloat16_t, kFused>(pipe, job).Run();
  }
}

}  // namespace infini::ascend::device
