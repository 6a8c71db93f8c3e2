// What a block of any attention kernel does alike: find its work, address keys, adjust scores and
// write results. Every length and index read from device memory is clamped here.
#pragma once

#include "backends/cuda/kernels/attention.h"

namespace infini::gpu::attention {

constexpr float kLog2E = 1.4426950408889634F;
// Splits are multiples of this many keys, so that only the last ends in a partial tile.
constexpr int kSplitGrain = 64;

GPU_INLINE float Exp(float x) { return exp2f(x * kLog2E); }

// What weights are relative to, given the largest score: they stay 0 while no key is visible.
GPU_INLINE float ReferenceOf(float peak) { return peak == -kInfinity ? 0 : peak; }

GPU_INLINE char* At(const Heads& heads, int entry, int token, int head) {
  return heads.data + entry * heads.entry + token * heads.token + head * heads.head;
}

GPU_INLINE int Read(const Integers& integers, int row, int absent) {
  return integers.data == nullptr ? absent : integers.data[row * integers.row];
}

GPU_INLINE float ScaleOf(const Table<float>& scales, int key_head) {
  return scales.data == nullptr ? 1 : scales.data[key_head * scales.row];
}

// The block that holds a place in a sequence's cache, unclamped.
GPU_INLINE int BlockOf(const Problem& p, int sequence, int cache_row, int place) {
  const Integers& table = p.block_table;
  if (table.data == nullptr) return cache_row;
  return table.data[sequence * table.row + p.block_size.DivideNarrow(place) * table.column];
}

GPU_INLINE char* InCache(const Problem& p, const Heads& cache, int block, int place, int key_head) {
  const int token = place - p.block_size.DivideNarrow(place) * p.block_size.narrow();
  return At(cache, Clamp(block, 0, p.blocks - 1), token, key_head);
}

struct Row {
  int token;
  int head;
  // Among the keys.
  int position;
};

// One block's share.
struct Work {
  int sequence;
  int key_head;
  int split;
  int column_block;
  int entry;
  int first_token;
  int first_position;
  int first_row;
  // Not positive if there is nothing to do.
  int rows;
  int cache_row;
  // The place of key 0 in the cache.
  int first_place;
  // The keys of this split that any of the rows sees.
  int begin;
  int end;

  // Past the last row comes that row again, so that loads need no test; likewise for keys.
  GPU_INLINE Row RowAt(const Problem& p, int row) const {
    const int index = first_row + Min(row, rows - 1);
    const int query = p.group.DivideNarrow(index);
    return {first_token + query, index + (key_head - query) * p.group.narrow(),
            first_position + query};
  }
  GPU_INLINE int PlaceOf(int key) const { return first_place + Min(key, end - 1); }
  GPU_INLINE int BlockAt(const Problem& p, int key) const {
    return BlockOf(p, sequence, cache_row, PlaceOf(key));
  }
  GPU_INLINE const char* KeyIn(const Problem& p, const Heads& cache, int block, int key) const {
    return InCache(p, cache, block, PlaceOf(key), key_head);
  }
  GPU_INLINE bool Sees(const Problem& p, int position, int key) const {
    return key >= position - p.left && key < Min(end, position + p.right + 1);
  }
};

GPU_INLINE int FirstToken(const Problem& p, int sequence) {
  return Clamp(Read(p.query_bounds, sequence, 0), 0, p.tokens);
}

// The sequence that a slot belongs to, and its tile of that sequence.
GPU_INLINE int FindTile(const Problem& p, const Plan& plan, int slot, int& sequence) {
  if (plan.tiles > 0) {
    sequence = slot / plan.tiles;
    return slot % plan.tiles;
  }
  // One spare slot a sequence makes up for rounding down.
  const auto first_slot = [&](int s) {
    return FirstToken(p, s) * p.group.narrow() / plan.tile_rows + s;
  };
  sequence = 0;
  for (int after = p.sequences; after - sequence > 1;) {
    const int middle = (sequence + after) / 2;
    (first_slot(middle) <= slot ? sequence : after) = middle;
  }
  return slot - first_slot(sequence);
}

// Sets `first_place`, and returns the number of keys.
GPU_INLINE int FindKeys(const Problem& p, Work& work) {
  if (p.key_bounds.data != nullptr) {
    const Index start = Max(Read(p.key_bounds, work.sequence, 0), 0);
    const Index count = Read(p.key_bounds, work.sequence + 1, 0) - start;
    const bool is_paged = p.block_table.data != nullptr;
    work.first_place = is_paged ? 0 : static_cast<int>(Min<Index>(start, p.capacity));
    return static_cast<int>(Clamp<Index>(count, 0, p.capacity - work.first_place));
  }
  const int cached = Clamp(Read(p.key_ends, work.sequence, p.key_end), 0, p.capacity);
  work.first_place = Clamp(Read(p.key_starts, work.sequence, 0), 0, cached);
  return Min(cached + p.appended, p.capacity) - work.first_place;
}

GPU_INLINE Work FindWork(const Problem& p, const Plan& plan) {
  unsigned index = plan.first_block + blockIdx.x;
  const auto next = [&](unsigned count) {
    const unsigned digit = index % count;
    index /= count;
    return static_cast<int>(digit);
  };
  Work work{};
  work.key_head = next(p.key_heads);
  work.column_block = next(plan.column_blocks);
  work.split = next(plan.splits);
  // Backwards, since under a causal mask the last tiles take longest.
  const int tile = FindTile(p, plan, plan.slots - 1 - static_cast<int>(index), work.sequence);

  const bool is_packed = p.query_bounds.data != nullptr;
  work.entry = is_packed ? 0 : work.sequence;
  work.first_token = FirstToken(p, work.sequence);
  const int queries = is_packed ? FirstToken(p, work.sequence + 1) - work.first_token : p.tokens;
  work.cache_row = Read(p.cache_rows, work.sequence, work.sequence);
  const int keys = FindKeys(p, work);
  if (tile < 0 || Index{tile} * plan.tile_rows >= queries * p.group.narrow()) return work;
  work.first_row = tile * plan.tile_rows;
  work.rows = Min(queries * p.group.narrow() - work.first_row, plan.tile_rows);
  work.first_position = p.aligns_starts ? 0 : keys - queries;

  const int begin = Clamp(work.RowAt(p, 0).position - p.left, 0, keys);
  const int end = Clamp(work.RowAt(p, work.rows - 1).position + p.right + 1, begin, keys);
  const int grain = plan.splits * kSplitGrain;
  const int share = (end - begin + grain - 1) / grain * kSplitGrain;
  work.begin = Min(begin + work.split * share, end);
  work.end = Min(work.begin + share, end);
  return work;
}

// The same in shared memory, for a kernel whose sums leave no registers for it.
GPU_INLINE const Work& ShareWork(const Problem& p, const Plan& plan) {
  __shared__ Work work;
  if (threadIdx.x == 0) work = FindWork(p, plan);
  __syncthreads();
  return work;
}

// Whether a scaled score needs `Adjusted` or `Masked`.
GPU_HOST_INLINE bool AdjustsScores(const Problem& p) {
  return p.softcap > 0 || p.slopes.data != nullptr || p.mask.data != nullptr;
}

GPU_INLINE float SlopeOf(const Problem& p, const Work& work, const Row& row) {
  if (p.slopes.data == nullptr) return 0;
  return p.slopes.data[work.sequence * p.slopes.row + row.head * p.slopes.column];
}

GPU_INLINE float Adjusted(const Problem& p, float score, float slope, int distance) {
  if (p.softcap > 0) score = p.softcap * tanhf(score * p.inverse_softcap);
  return score - slope * fabsf(static_cast<float>(distance));
}

// Calls `visit(Element{})` with the type of the mask's elements, if there is a mask.
template <typename Visitor>
GPU_INLINE void VisitMask(const Problem& p, Visitor visit) {
  if (p.mask.data == nullptr) return;
  if (p.mask_dtype == DataType::kFloat32) return visit(float{});
  if (p.mask_dtype == DataType::kFloat16) return visit(Half{});
  if (p.mask_dtype == DataType::kBFloat16) return visit(BFloat16{});
  visit(std::uint8_t{});
}

template <typename Element>
GPU_INLINE float Masked(const Problem& p, const Work& work, const Row& row, int key, float score) {
  const char* at = At(p.mask, work.entry, row.token, row.head) + key * p.mask.element;
  const float element = ToFloat(*reinterpret_cast<const Element*>(at));
  if constexpr (sizeof(Element) == 1) return element != 0 ? score : -kInfinity;
  return element == -kInfinity ? element : score + element;
}

// The score of a product `q . k`: -inf if the row does not see the key.
GPU_INLINE float Score(const Problem& p, const Work& work, const Row& row, int key, float product) {
  if (!work.Sees(p, row.position, key)) return -kInfinity;
  float score = Adjusted(p, product * p.scale, SlopeOf(p, work, row), row.position - key);
  VisitMask(p, [&](auto zero) { score = Masked<decltype(zero)>(p, work, row, key, score); });
  return score;
}

// Where this block's partial result for a row goes.
GPU_INLINE Index PartialOf(const Problem& p, const Plan& plan, const Work& work, const Row& row) {
  return Index{(work.entry * p.tokens + row.token) * p.heads + row.head} * plan.splits + work.split;
}

// What divides a row's weighted sums, given the sum of all its keys' weights relative to `peak`.
// It is 0 for a row with no key.
GPU_INLINE float DivisorOf(const Problem& p, const Row& row, float peak, float weight) {
  if (weight == 0) return 0;
  if (p.sinks.data != nullptr) weight += Exp(p.sinks.data[row.head * p.sinks.row] - peak);
  if (p.v_scales.data == nullptr) return weight;
  return weight / ScaleOf(p.v_scales, p.group.DivideNarrow(row.head));
}

GPU_INLINE void StoreOutput(const Problem& p, int entry, const Row& row, int column, float sum,
                            float divisor) {
  StoreFloat(At(p.out, entry, row.token, row.head) + column * p.out.element, p.dtype, 0,
             divisor == 0 ? 0 : sum / divisor);
}

GPU_INLINE void StoreLogSumExp(const Problem& p, int entry, const Row& row, float peak,
                               float weight) {
  if (p.log_sum_exp.data == nullptr) return;
  *reinterpret_cast<float*>(At(p.log_sum_exp, entry, row.token, row.head)) =
      weight == 0 ? kInfinity : peak + logf(weight);
}

// Takes one column of a row's weighted sum of values.
GPU_INLINE void FinishColumn(const Problem& p, const Plan& plan, const Work& work, const Row& row,
                             int column, float sum, float divisor) {
  if (plan.splits == 1) return StoreOutput(p, work.entry, row, column, sum, divisor);
  plan.partial_values[PartialOf(p, plan, work, row) * p.value_size + column] = sum;
}

// Takes a row's largest score, and the sum of its weights relative to that.
GPU_INLINE void FinishRow(const Problem& p, const Plan& plan, const Work& work, const Row& row,
                          float peak, float weight) {
  if (plan.splits == 1) return StoreLogSumExp(p, work.entry, row, peak, weight);
  float* partial = plan.partial_weights + 2 * PartialOf(p, plan, work, row);
  partial[0] = peak;
  partial[1] = weight;
}

// Every thread calls it after `FinishRow`. A thread takes four columns of a row at a time.
GPU_INLINE void MergeIfLast(const Problem& p, const Plan& plan, const Work& work) {
  if (plan.arrivals == nullptr || work.rows <= 0) return;
  const unsigned slot = (plan.first_block + blockIdx.x) / p.key_heads / plan.splits;
  if (!plan.arrivals[slot * p.key_heads + work.key_head].IsLast(plan.splits)) return;
  const int quads = p.value_size / 4;
  for (int i = threadIdx.x; i < work.rows * quads; i += blockDim.x) {
    const Row row = work.RowAt(p, i / quads);
    const int column = i % quads * 4;
    const Index first = PartialOf(p, plan, work, row) - work.split;
    const float* weights = plan.partial_weights + 2 * first;
    const float* values = plan.partial_values + first * p.value_size + column;
    float peak = -kInfinity;
#pragma unroll 8
    for (int split = 0; split < plan.splits; ++split) peak = fmaxf(peak, weights[2 * split]);
    float weight = 0;
    float sums[4] = {};
#pragma unroll 8
    for (int split = 0; split < plan.splits; ++split) {
      const auto own = LoadPack<2>(weights + 2 * split);
      const float factor = own[1] == 0 ? 0 : Exp(own[0] - ReferenceOf(peak));
      const auto quad = factor == 0 ? Pack<float>{} : LoadPack(values + split * p.value_size);
      weight += factor * own[1];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[j] += factor * quad[j];
    }
    const float divisor = DivisorOf(p, row, peak, weight);
#pragma unroll
    for (int j = 0; j < 4; ++j) StoreOutput(p, work.entry, row, column + j, sums[j], divisor);
    if (column == 0) StoreLogSumExp(p, work.entry, row, peak, weight);
  }
}

// Deals with a block that has no rows, or an empty split: the merge then reads none of its values.
GPU_INLINE bool FinishIfIdle(const Problem& p, const Plan& plan, const Work& work) {
  if (work.rows > 0 && (work.begin < work.end || plan.splits == 1)) return false;
  const int row = static_cast<int>(threadIdx.x);
  if (row < work.rows) FinishRow(p, plan, work, work.RowAt(p, row), -kInfinity, 0);
  return true;
}

using Kernel = void (*)(Problem, Plan);

// What a kernel asks of its plan and its launch.
struct Tiling {
  int rows;
  int threads;
  // A split of fewer keys is not worth its block.
  int least_keys;
  // Keys are split until each multiprocessor has this many blocks.
  int blocks_per_multiprocessor;
  int column_blocks = 1;
  std::size_t shared_bytes = 0;
  // Whether the kernel ends in `MergeIfLast`, which pays while one block can merge a tile quickly.
  bool merges = false;
};

// Plans, runs the kernel and merges its splits. The grids and the scratch memory depend on shapes
// alone, so that a captured graph stays right as lengths change.
void Run(Kernel kernel, const Tiling& tiling, const Problem& problem, rt::Launch& launch);

// The kernels that `Attend` chooses from. The first two return false if they cannot serve.
bool AttendFewRows(const Problem& problem, rt::Launch& launch);
bool AttendOnTensorCores(const Problem& problem, rt::Launch& launch);
void AttendInTiles(const Problem& problem, rt::Launch& launch);

}  // namespace infini::gpu::attention
