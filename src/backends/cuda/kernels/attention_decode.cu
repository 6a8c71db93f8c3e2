// Attention for a few rows per key head, which is bound by reading the cache.
//
// A team of neighbouring lanes spans a head, 8 elements a lane, and keeps four rows in registers.
// It loads several keys and values before it uses any. Where there are more rows, neighbouring
// teams share the same keys, so that a block reads each from memory once.

#include "backends/cuda/kernels/attention_blocks.h"
#include "backends/cuda/kernels/fp8.h"

namespace infini::gpu::attention {
namespace {

constexpr int kBlockThreads = 128;
constexpr int kLaneElements = 8;
constexpr int kTeamRows = 4;
constexpr int kSmallestTeam = 4;
constexpr int kLargestTeam = 32;
constexpr int kMostRows = kTeamRows * kBlockThreads / kLargestTeam;

// A lane's elements of one head, as loaded.
template <typename T>
struct Slice {
  Pack<T, kLaneElements> pack;

  GPU_INLINE void Load(const char* head, int first, bool exists) {
    const T* from = reinterpret_cast<const T*>(head) + first;
    pack = exists ? LoadPack<kLaneElements>(from) : Pack<T, kLaneElements>{};
  }
  GPU_INLINE float operator[](int i) const { return ToFloat(pack[i]); }
};

// One row's running softmax, and a lane's columns of its weighted sum.
struct Running {
  float peak = -kInfinity;
  float weight = 0;
  float sums[kLaneElements] = {};

  // Turns scores into weights.
  template <int kKeys>
  GPU_INLINE void Admit(float (&scores)[kKeys]) {
    const float old_peak = peak;
#pragma unroll
    for (const float score : scores) peak = fmaxf(peak, score);
    const float reference = ReferenceOf(peak);
    const float decay = Exp(old_peak - reference);
    weight *= decay;
#pragma unroll
    for (float& sum : sums) sum *= decay;
#pragma unroll
    for (float& score : scores) {
      score = Exp(score - reference);
      weight += score;
    }
  }
};

// Adds up the teams that took different keys for the same rows.
GPU_INLINE void FinishBlock(const Problem& p, const Plan& plan, const Work& work,
                            const Running (&running)[kTeamRows], int team_size) {
  __shared__ float sums[kTeamRows * kBlockThreads * kLaneElements];
  __shared__ float peaks[kTeamRows * kBlockThreads / kSmallestTeam];
  __shared__ float weights[kTeamRows * kBlockThreads / kSmallestTeam];
  const int thread = static_cast<int>(threadIdx.x);
  const int width = team_size * kLaneElements;
#pragma unroll
  for (int r = 0; r < kTeamRows; ++r) {
    const int slot = thread / team_size * kTeamRows + r;
#pragma unroll
    for (int i = 0; i < kLaneElements; ++i) {
      sums[slot * width + thread % team_size * kLaneElements + i] = running[r].sums[i];
    }
    if (thread % team_size != 0) continue;
    peaks[slot] = running[r].peak;
    weights[slot] = running[r].weight;
  }
  __syncthreads();
  const int slots = kBlockThreads / team_size * kTeamRows;
  for (int i = thread; i < work.rows * p.value_size; i += kBlockThreads) {
    const int r = i / p.value_size;
    const int column = i % p.value_size;
    float peak = -kInfinity;
    for (int slot = r; slot < slots; slot += plan.tile_rows) peak = fmaxf(peak, peaks[slot]);
    float weight = 0;
    float sum = 0;
    for (int slot = r; slot < slots; slot += plan.tile_rows) {
      const float factor = Exp(peaks[slot] - ReferenceOf(peak));
      weight += factor * weights[slot];
      sum += factor * sums[slot * width + column];
    }
    const Row row = work.RowAt(p, r);
    FinishColumn(p, plan, work, row, column, sum, DivisorOf(p, row, peak, weight));
    if (column == 0) FinishRow(p, plan, work, row, peak, weight);
  }
}

template <int kKeys>
GPU_INLINE void SumOverTeam(float (&scores)[kTeamRows][kKeys], int rows, int team_size) {
#pragma unroll 1
  for (int mask = team_size / 2; mask > 0; mask /= 2) {
#pragma unroll
    for (int r = 0; r < kTeamRows; ++r) {
      if (r >= rows) break;
#pragma unroll
      for (float& score : scores[r]) score += GPU_SHUFFLE_XOR(score, mask);
    }
  }
}

// `T` is the cache's type.
template <typename T>
GPU_INLINE void AttendSplit(const Problem& p, const Plan& plan, const Work& work) {
  // Up to 128 bytes of keys and values in flight per lane.
  constexpr int kKeys = sizeof(T) == 4 ? 2 : 4;
  int team_size = kSmallestTeam;
  while (team_size * kLaneElements < Max(p.head_size, p.value_size)) team_size *= 2;
  const int team = static_cast<int>(threadIdx.x) / team_size;
  const int first_column = static_cast<int>(threadIdx.x) % team_size * kLaneElements;
  const int row_teams = plan.tile_rows / kTeamRows;
  const int first_row = team % row_teams * kTeamRows;
  const int own_keys = team / row_teams * kKeys;
  const int step = kBlockThreads / team_size / row_teams * kKeys;
  const bool is_plain = !AdjustsScores(p);
  const int shared_begin = work.RowAt(p, work.rows - 1).position - p.left;
  const int shared_end = Min(work.RowAt(p, 0).position + p.right + 1, work.end);

  int blocks[kKeys] = {};
  const auto look_up = [&](int first_key) {
#pragma unroll
    for (int j = 0; j < kKeys; ++j) blocks[j] = work.BlockAt(p, first_key + j);
  };
  if (work.begin < work.end) look_up(work.begin + own_keys);

  float q[kTeamRows][kLaneElements] = {};
#pragma unroll
  for (int r = 0; r < kTeamRows; ++r) {
    const Row row = work.RowAt(p, first_row + r);
    if (first_column >= p.head_size) break;
    LoadFloats(At(p.q, work.entry, row.token, row.head), p.dtype, first_column, q[r]);
    if constexpr (sizeof(T) == 1) {
#pragma unroll
      for (float& element : q[r]) element *= ScaleOf(p.k_scales, work.key_head);
    }
  }

  // Only the rarer steps need these, so they stay out of registers.
  __shared__ Row rows[kMostRows];
  if (threadIdx.x < kMostRows) rows[threadIdx.x] = work.RowAt(p, static_cast<int>(threadIdx.x));
  __syncthreads();

  Running running[kTeamRows];
  for (int base = work.begin; base < work.end; base += step) {
    const int first_key = base + own_keys;
    Slice<T> k[kKeys];
    Slice<T> v[kKeys];
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
      const int key = first_key + j;
      k[j].Load(work.KeyIn(p, p.k, blocks[j], key), first_column, first_column < p.head_size);
      v[j].Load(work.KeyIn(p, p.v, blocks[j], key), first_column, first_column < p.value_size);
    }
    // A step ahead, so that no load of a key waits for the block table.
    look_up(first_key + step);

    float scores[kTeamRows][kKeys] = {};
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
#pragma unroll
      for (int i = 0; i < kLaneElements; ++i) {
        const float element = k[j][i];
#pragma unroll
        for (int r = 0; r < kTeamRows; ++r) scores[r][j] += q[r][i] * element;
      }
    }
    SumOverTeam(scores, work.rows, team_size);

    if (is_plain && base >= shared_begin && base + step <= shared_end) {
#pragma unroll
      for (int i = 0; i < kTeamRows * kKeys; ++i) scores[i / kKeys][i % kKeys] *= p.scale;
    } else {
#pragma unroll
      for (int j = 0; j < kKeys; ++j) {
        bool is_seen = false;
#pragma unroll
        for (int r = 0; r < kTeamRows; ++r) {
          scores[r][j] = Score(p, work, rows[first_row + r], first_key + j, scores[r][j]);
          is_seen |= scores[r][j] != -kInfinity;
        }
        // A hidden value may be NaN, which a weight of 0 would not cancel.
        if (!is_seen) v[j] = {};
      }
    }

#pragma unroll
    for (int r = 0; r < kTeamRows; ++r) running[r].Admit(scores[r]);
#pragma unroll
    for (int j = 0; j < kKeys; ++j) {
#pragma unroll
      for (int i = 0; i < kLaneElements; ++i) {
        const float element = v[j][i];
#pragma unroll
        for (int r = 0; r < kTeamRows; ++r) running[r].sums[i] += scores[r][j] * element;
      }
    }
  }
  FinishBlock(p, plan, work, running, team_size);
}

template <typename T>
__global__ void GPU_RESIDENT_BLOCKS(kBlockThreads, 3) DecodeAttention(Problem p, Plan plan) {
  const Work work = FindWork(p, plan);
  if (!FinishIfIdle(p, plan, work)) AttendSplit<T>(p, plan, work);
  MergeIfLast(p, plan, work);
}

Kernel KernelFor(const Problem& p) {
  if (!IsFloat(p.cache_dtype)) return p.is_e5m2 ? DecodeAttention<E5M2> : DecodeAttention<E4M3>;
  return VisitFloat(p.cache_dtype,
                    [](auto zero) -> Kernel { return DecodeAttention<decltype(zero)>; });
}

}  // namespace

bool AttendFewRows(const Problem& p, rt::Launch& launch) {
  const int rows = p.most_queries * p.group.narrow();
  const bool fits = Max(p.head_size, p.value_size) <= kLargestTeam * kLaneElements;
  if (!p.vectorized || !fits || (rows > kMostRows && p.most_queries > 1)) return false;
  // Several waves of blocks, so that the last, partial one costs little.
  Tiling tiling{kTeamRows, kBlockThreads, kSplitGrain, /*blocks_per_multiprocessor=*/24};
  while (tiling.rows < Min(rows, kMostRows)) tiling.rows *= 2;
  tiling.merges = true;
  Run(KernelFor(p), tiling, p, launch);
  return true;
}

}  // namespace infini::gpu::attention
