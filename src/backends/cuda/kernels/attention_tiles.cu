// Attention for any dtype, head size, strides and mask, on any vendor's device.
//
// A block takes 64 rows and up to 128 output columns through the keys, 64 at a time: two matrix
// products in f32, staged in shared memory, around a running softmax. A thread has 4 rows, and of
// those 4 scores and 8 columns.

#include "backends/cuda/kernels/attention_blocks.h"
#include "backends/cuda/kernels/fp8.h"
#include "backends/cuda/kernels/reduce.h"

namespace infini::gpu::attention {
namespace {

constexpr int kTile = 64;
constexpr int kColumns = 128;
// The elements of queries and keys, and the values, that are staged at once.
constexpr int kDepth = 32;
constexpr int kStagedValues = 16;
constexpr int kOwnRows = 4;
constexpr int kRowLanes = 16;
constexpr int kOwnKeys = kTile / kRowLanes;
constexpr int kBlockThreads = kTile / kOwnRows * kRowLanes;

using Quad = Pack<float, 4>;

struct Shared {
  // A spare quad a row keeps neighbouring rows in different banks.
  struct Factors {
    Quad q[kTile][kDepth / 4 + 1];
    Quad k[kTile][kDepth / 4 + 1];
  };
  union {
    Factors factors;
    Quad weights[kTile][kTile / 4 + 1];
  };
  Quad v[kStagedValues][kColumns / 4];
  Row rows[kTile];
  const char* k_rows[kTile];
  const char* v_rows[kTile];
  bool is_seen[kTile];
};
static_assert(sizeof(Shared) + sizeof(Work) <= 28 * 1024,
              "the smallest devices have 28 KiB a block");

GPU_INLINE float LoadElement(const Problem& p, DataType dtype, const char* from) {
  if (IsFloat(dtype)) return LoadFloat(from, dtype, 0);
  const auto code = static_cast<std::uint8_t>(*from);
  return p.is_e5m2 ? ToFloat(E5M2{code}) : ToFloat(E4M3{code});
}

// Eight elements of a row from `first`, with zeros from `size` on.
GPU_INLINE void Stage(const Problem& p, DataType dtype, const char* row, Index stride, int first,
                      int size, Quad* to) {
  const char* from = row + first * stride;
  if (first >= size || !p.vectorized || !IsFloat(dtype)) {
    to[0] = to[1] = Quad{};
#pragma unroll 1
    for (int i = 0; i < Min(size - first, 8); ++i) {
      to[i / 4][i % 4] = LoadElement(p, dtype, from + i * stride);
    }
  } else if (dtype == DataType::kFloat32) {
    to[0] = LoadPack<4>(reinterpret_cast<const float*>(from));
    to[1] = LoadPack<4>(reinterpret_cast<const float*>(from) + 4);
  } else {
    float x[8];
    if (dtype == DataType::kFloat16) {
      LoadFloats(reinterpret_cast<const Half*>(from), x);
    } else {
      LoadFloats(reinterpret_cast<const BFloat16*>(from), x);
    }
    to[0] = Quad{{x[0], x[1], x[2], x[3]}};
    to[1] = Quad{{x[4], x[5], x[6], x[7]}};
  }
}

// One thread's part of a tile.
class Part {
 public:
  GPU_INLINE Part(const Problem& problem, const Work& work, Shared& shared)
      : p_(problem), work_(work), shared_(shared) {}

  GPU_INLINE void MultiplyKeys() {
#pragma unroll
    for (int i = 0; i < kOwnRows * kOwnKeys; ++i) scores_[i / kOwnKeys][i % kOwnKeys] = 0;
    Shared::Factors& factors = shared_.factors;
    const int row = thread_ / 4;
    const int quad = thread_ % 4 * 2;
    const char* query = At(p_.q, work_.entry, shared_.rows[row].token, shared_.rows[row].head);
    for (int depth = 0; depth < p_.head_size; depth += kDepth) {
      const int first = depth + quad * 4;
      Stage(p_, p_.dtype, query, p_.q.element, first, p_.head_size, &factors.q[row][quad]);
      Stage(p_, p_.cache_dtype, shared_.k_rows[row], p_.k.element, first, p_.head_size,
            &factors.k[row][quad]);
      __syncthreads();
      const int quads = has_rows() ? (Min(p_.head_size - depth, kDepth) + 3) / 4 : 0;
#pragma unroll 2
      for (int d = 0; d < quads; ++d) {
        Quad q[kOwnRows];
#pragma unroll
        for (int r = 0; r < kOwnRows; ++r) q[r] = factors.q[first_row_ + r][d];
#pragma unroll
        for (int j = 0; j < kOwnKeys; ++j) {
          const Quad k = factors.k[lane_ + j * kRowLanes][d];
#pragma unroll
          for (int i = 0; i < kOwnRows * 4; ++i) scores_[i / 4][j] += q[i / 4][i % 4] * k[i % 4];
        }
      }
      __syncthreads();
    }
  }

  GPU_INLINE void Weigh(int first_key) {
    const float key_scale = ScaleOf(p_.k_scales, work_.key_head);
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const Row row = shared_.rows[first_row_ + r];
      float peak = peaks_[r];
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        const int key = lane_ + j * kRowLanes;
        scores_[r][j] = has_rows()
                            ? Score(p_, work_, row, first_key + key, scores_[r][j] * key_scale)
                            : -kInfinity;
        if (scores_[r][j] != -kInfinity) shared_.is_seen[key] = true;
        peak = fmaxf(peak, scores_[r][j]);
      }
      peak = GroupReduce<kRowLanes>(peak, Largest{});
      const float decay = Exp(peaks_[r] - ReferenceOf(peak));
      peaks_[r] = peak;
      weights_[r] *= decay;
#pragma unroll
      for (float& sum : sums_[r]) sum *= decay;
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        const int key = lane_ + j * kRowLanes;
        const float weight = Exp(scores_[r][j] - ReferenceOf(peak));
        shared_.weights[first_row_ + r][key / 4][key % 4] = weight;
        weights_[r] += weight;
      }
    }
    __syncthreads();
  }

  GPU_INLINE void MultiplyValues(int keys) {
    const int first_column = work_.column_block * kColumns;
    for (int first = 0; first < keys; first += kStagedValues) {
      const int staged = thread_ / kRowLanes;
      // A hidden value may be NaN, which a weight of 0 would not cancel.
      const int size = shared_.is_seen[first + staged] ? p_.value_size : 0;
      Stage(p_, p_.cache_dtype, shared_.v_rows[first + staged], p_.v.element,
            first_column + lane_ * 8, size, &shared_.v[staged][lane_ * 2]);
      __syncthreads();
      const int quads = has_rows() ? (Min(keys - first, kStagedValues) + 3) / 4 : 0;
#pragma unroll 1
      for (int quad = 0; quad < quads; ++quad) {
        Quad weights[kOwnRows];
#pragma unroll
        for (int r = 0; r < kOwnRows; ++r) {
          weights[r] = shared_.weights[first_row_ + r][first / 4 + quad];
        }
        AddValues<0>(weights, quad * 4);
        if (first_column + kColumns / 2 < p_.value_size) AddValues<1>(weights, quad * 4);
      }
      __syncthreads();
    }
  }

  GPU_INLINE void Finish(const Plan& plan) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const float weight = GroupReduce<kRowLanes>(weights_[r], Sum{});
      if (first_row_ + r >= work_.rows) continue;
      const Row row = shared_.rows[first_row_ + r];
      const int first_column = work_.column_block * kColumns + lane_ * 4;
      const float divisor = DivisorOf(p_, row, peaks_[r], weight);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int column = first_column + i / 4 * kColumns / 2 + i % 4;
        if (column < p_.value_size)
          FinishColumn(p_, plan, work_, row, column, sums_[r][i], divisor);
      }
      if (first_column == 0) FinishRow(p_, plan, work_, row, peaks_[r], weight);
    }
  }

 private:
  GPU_INLINE bool has_rows() const { return first_row_ < work_.rows; }

  // Four keys, into the first or the second half of the block's columns.
  template <int kHalf>
  GPU_INLINE void AddValues(const Quad (&weights)[kOwnRows], int first_staged) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const Quad v = shared_.v[first_staged + j][kHalf * kRowLanes + lane_];
#pragma unroll
      for (int i = 0; i < kOwnRows * 4; ++i) {
        sums_[i / 4][kHalf * 4 + i % 4] += weights[i / 4][j] * v[i % 4];
      }
    }
  }

  const Problem& p_;
  const Work& work_;
  Shared& shared_;
  const int thread_ = static_cast<int>(threadIdx.x);
  const int lane_ = thread_ % kRowLanes;
  const int first_row_ = thread_ / kRowLanes * kOwnRows;
  float scores_[kOwnRows][kOwnKeys] = {};
  float peaks_[kOwnRows] = {-kInfinity, -kInfinity, -kInfinity, -kInfinity};
  // Of this thread's keys alone.
  float weights_[kOwnRows] = {};
  float sums_[kOwnRows][8] = {};
};

__global__ void __launch_bounds__(kBlockThreads) TiledAttention(Problem p, Plan plan) {
  __shared__ Shared shared;
  const Work& work = ShareWork(p, plan);
  if (FinishIfIdle(p, plan, work)) return;
  const int thread = static_cast<int>(threadIdx.x);
  if (thread < kTile) shared.rows[thread] = work.RowAt(p, thread);
  __syncthreads();
  Part part(p, work, shared);
  for (int first_key = work.begin; first_key < work.end; first_key += kTile) {
    if (thread < kTile) {
      const int block = work.BlockAt(p, first_key + thread);
      shared.k_rows[thread] = work.KeyIn(p, p.k, block, first_key + thread);
      shared.v_rows[thread] = work.KeyIn(p, p.v, block, first_key + thread);
      shared.is_seen[thread] = false;
    }
    __syncthreads();
    part.MultiplyKeys();
    part.Weigh(first_key);
    part.MultiplyValues(Min(work.end - first_key, kTile));
  }
  part.Finish(plan);
}

}  // namespace

void AttendInTiles(const Problem& p, rt::Launch& launch) {
  Tiling tiling{kTile, kBlockThreads, 2 * kTile, /*blocks_per_multiprocessor=*/2};
  tiling.column_blocks = Max((p.value_size + kColumns - 1) / kColumns, 1);
  Run(TiledAttention, tiling, p, launch);
}

}  // namespace infini::gpu::attention
