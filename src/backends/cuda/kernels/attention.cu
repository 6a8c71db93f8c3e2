// The choice of an attention kernel, the splitting of keys among blocks, and appending to a cache.

#include <algorithm>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/attention_blocks.h"
#include "backends/cuda/kernels/reduce.h"

namespace infini::gpu::attention {
namespace {

constexpr int kMostSplits = 128;
constexpr int kMostSplitsMergedInPlace = 64;
static_assert(kMostSplitsMergedInPlace <= Arrivals::kMostBlocks);
constexpr int kMergeThreads = kMostSplits;
constexpr int kMergeColumns = 32;

// A block takes 32 columns of one row of the output.
__global__ void __launch_bounds__(kMergeThreads) MergeAttentionSplits(Problem p, Plan plan) {
  constexpr int kParts = kMergeThreads / kMergeColumns;
  __shared__ float factors[kMostSplits];
  __shared__ float sums[kMergeThreads];
  const int thread = static_cast<int>(threadIdx.x);
  const int block = static_cast<int>(plan.first_block + blockIdx.x);
  const int index = block / plan.column_blocks;
  const int column = block % plan.column_blocks * kMergeColumns + thread % kMergeColumns;
  const Index first_partial = Index{index} * plan.splits;

  const float* own = plan.partial_weights + 2 * (first_partial + Min(thread, plan.splits - 1));
  const float own_peak = own[0];
  const float own_weight = thread < plan.splits ? own[1] : 0;
  const float peak = BlockReduce(own_peak, Largest{});
  const float factor = own_weight == 0 ? 0 : Exp(own_peak - ReferenceOf(peak));
  factors[thread] = factor;
  const float weight = BlockReduce(own_weight * factor, Sum{});
  __syncthreads();

  float sum = 0;
  if (column < p.value_size) {
    const float* values = plan.partial_values + first_partial * p.value_size + column;
#pragma unroll 8
    for (int split = thread / kMergeColumns; split < plan.splits; split += kParts) {
      const float value = factors[split] == 0 ? 0 : values[Index{split} * p.value_size];
      sum += factors[split] * value;
    }
  }
  sums[thread] = sum;
  __syncthreads();
  if (thread >= kMergeColumns) return;
  for (int part = 1; part < kParts; ++part) sum += sums[part * kMergeColumns + thread];
  const int token = index / p.heads;
  const Row row{token % p.tokens, index % p.heads, 0};
  const float divisor = DivisorOf(p, row, peak, weight);
  if (column < p.value_size) StoreOutput(p, token / p.tokens, row, column, sum, divisor);
  if (column == 0) StoreLogSumExp(p, token / p.tokens, row, peak, weight);
}

// One element of a head, rotated to `position`.
GPU_INLINE float Rotated(const Problem& p, const Appendage& a, const char* head, Index stride,
                         int element, int position) {
  const float own = LoadFloat(head + element * stride, p.dtype, 0);
  if (element >= 2 * a.pairs) return own;
  const bool is_second = a.interleaved ? element % 2 == 1 : element >= a.pairs;
  const int pair = a.interleaved ? element / 2 : element - (is_second ? a.pairs : 0);
  const int apart = a.interleaved ? 1 : a.pairs;
  const float other =
      LoadFloat(head + (element + (is_second ? -apart : apart)) * stride, p.dtype, 0);
  const auto angle = [&](const Heads& table) {
    const char* row = At(table, 0, Min(position, a.positions - 1), 0);
    return LoadFloat(row + pair * table.element, p.dtype, 0);
  };
  return own * angle(a.cos) + (is_second ? other : -other) * angle(a.sin);
}

// A thread takes one element of a query, or of a new key and its value.
__global__ void __launch_bounds__(kThreads)
    AppendToCache(Problem p, Appendage a, Index query_elements, Index elements) {
  for (Index i = ThreadIndex(); i < elements; i += ThreadCount()) {
    const bool is_query = i < query_elements;
    Index rest = is_query ? i : i - query_elements;
    const auto next = [&](int count) {
      const auto digit = static_cast<int>(rest % count);
      rest /= count;
      return digit;
    };
    const int element = next(p.head_size);
    const int head = next(is_query ? p.heads : p.key_heads);
    const int token = next(is_query ? p.tokens : p.appended);
    const auto sequence = static_cast<int>(rest);
    const int cached = Clamp(Read(p.key_ends, sequence, p.key_end), 0, p.capacity);
    const int place = cached + (is_query && !a.queries_rotate_in_turn ? 0 : token);
    const Heads from = is_query ? a.q : a.k;
    const float value =
        Rotated(p, a, At(from, sequence, token, head), from.element, element, place);
    if (is_query) {
      StoreFloat(At(p.q, sequence, token, head), p.dtype, element, value);
      continue;
    }
    // A key with no place of its own is dropped: clamping would overwrite another sequence's.
    if (place >= p.capacity) continue;
    const int block = BlockOf(p, sequence, Read(p.cache_rows, sequence, sequence), place);
    if (block < 0 || block >= p.blocks) continue;
    StoreFloat(InCache(p, p.k, block, place, head) + element * p.k.element, p.dtype, 0, value);
    StoreFloat(InCache(p, p.v, block, place, head) + element * p.v.element, p.dtype, 0,
               LoadFloat(At(a.v, sequence, token, head) + element * a.v.element, p.dtype, 0));
  }
}

Plan MakePlan(const Problem& p, const Tiling& tiling, int multiprocessors) {
  Plan plan;
  plan.tile_rows = tiling.rows;
  plan.column_blocks = tiling.column_blocks;
  const Index tiles = CeilDiv(Index{p.most_queries} * p.group.narrow(), Index{tiling.rows});
  Index slots = tiles * p.sequences;
  const Index packed_slots = Index{p.tokens} * p.group.narrow() / tiling.rows + p.sequences;
  if (p.query_bounds.data != nullptr && slots > 2 * packed_slots) {
    slots = packed_slots;
  } else {
    plan.tiles = static_cast<int>(tiles);
  }
  plan.slots = static_cast<int>(slots);

  const Index keys = std::min<Index>(p.most_keys, Index{p.left} + p.right + p.most_queries);
  const Index wanted = Index{multiprocessors} * tiling.blocks_per_multiprocessor /
                       (slots * p.key_heads * plan.column_blocks);
  const Index most = tiling.merges ? kMostSplitsMergedInPlace : kMostSplits;
  plan.splits =
      static_cast<int>(std::clamp<Index>(std::min(wanted, keys / tiling.least_keys), 1, most));
  return plan;
}

// Runs `blocks` blocks, in as many grids as it takes.
void LaunchBlocks(Kernel kernel, Index blocks, int threads, std::size_t shared_bytes,
                  const Problem& problem, Plan plan, rt::Launch& launch) {
  constexpr Index kLargestGrid = INFINI_GPU_MOST_BLOCKS;
  for (Index first = 0; first < blocks; first += kLargestGrid) {
    plan.first_block = static_cast<unsigned>(first);
    LaunchKernel(kernel, Grid{std::min(blocks - first, kLargestGrid), threads, shared_bytes},
                 launch, problem, plan);
  }
}

}  // namespace

void Run(Kernel kernel, const Tiling& tiling, const Problem& p, rt::Launch& launch) {
  Plan plan = MakePlan(p, tiling, FactsOf(launch.device().index()).multiprocessors);
  const Index rows = Index{p.entries} * p.tokens * p.heads;
  if (plan.splits > 1) {
    plan.partial_weights = launch.Scratch<float>(rows * plan.splits * 2);
    plan.partial_values = launch.Scratch<float>(rows * plan.splits * p.value_size);
    if (tiling.merges) plan.arrivals = launch.Scratch<Arrivals>(Index{plan.slots} * p.key_heads);
  }
  LaunchBlocks(kernel, Index{plan.slots} * plan.splits * plan.column_blocks * p.key_heads,
               tiling.threads, tiling.shared_bytes, p, plan, launch);
  if (plan.splits == 1 || tiling.merges) return;
  plan.column_blocks = std::max((p.value_size + kMergeColumns - 1) / kMergeColumns, 1);
  LaunchBlocks(MergeAttentionSplits, rows * plan.column_blocks, kMergeThreads, 0, p, plan, launch);
}

void Attend(const Problem& p, rt::Launch& launch) {
  if (p.sequences == 0 || p.most_queries == 0 || p.heads == 0) return;
  // Up to here a key takes less time to use than to load, even without tensor cores.
  constexpr int kMemoryBoundRows = 4;
  if (p.most_queries * p.group.narrow() <= kMemoryBoundRows && AttendFewRows(p, launch)) return;
  if (!AttendOnTensorCores(p, launch) && !AttendFewRows(p, launch)) AttendInTiles(p, launch);
}

void Append(const Problem& p, const Appendage& appendage, rt::Launch& launch) {
  const Index per_head = Index{p.sequences} * p.head_size;
  const Index query_elements = appendage.pairs > 0 ? per_head * p.tokens * p.heads : 0;
  const Index elements = query_elements + per_head * p.appended * p.key_heads;
  if (elements == 0) return;
  LaunchKernel(AppendToCache, Grid{BlocksFor(elements, kThreads), kThreads}, launch, p, appendage,
               query_elements, elements);
}

}  // namespace infini::gpu::attention
