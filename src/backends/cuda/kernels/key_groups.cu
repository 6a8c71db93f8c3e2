// A thread scores one group for one query. One block a query then bisects for the score of its last
// chosen group, and lists those that reach it, in order.

#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "ops/kernel.h"
#include "ops/key_groups.h"

namespace infini::gpu {
namespace {

using Args = ops::SelectKeyGroupsArgs;

constexpr int kRun = 8;
// 2^24, unless the build lowers the cap on grids so that small calls repeat the launches too.
constexpr Index kMostScores = Index{8} * INFINI_GPU_MOST_BLOCKS;

struct Selection {
  // Of the query's sequence, up to and including it.
  GPU_INLINE Index TokensAt(Index query) const {
    return Clamp<Index>(positions.Integer(0, query), -1, position_limit - 1) + 1;
  }

  GPU_INLINE Index NumberOf(Index query, Index group) const {
    const Index sequence = Clamp<Index>(sequences.Integer(0, query), 0, last_sequence);
    const Index within = block_groups.Split(group);
    return Clamp<Index>(table.Integer(sequence, group), 0, last_block) * block_groups.value() +
           within;
  }

  Rows q;
  Rows keys;
  bool is_packed;
  Index heads;
  Index size;
  Strided table;
  Strided sequences;
  Strided positions;
  Index last_sequence;
  Index last_block;
  Index position_limit;
  Divisor block_groups;
  Divisor group_size;
  Strided out_table;
  Strided out_counts;
  Index most;
  // The queries of this launch, and their `room` scores each.
  Index first_query;
  Index queries;
  Divisor room;
  std::uint32_t* scores;
};

GPU_INLINE float Dot(const Selection& p, Index q_start, Index key_start) {
  const View& q = p.q.starts;
  const View& keys = p.keys.starts;
  float sum = 0;
  for (Index first = 0; p.is_packed && first < p.size; first += kRun) {
    float x[kRun];
    float y[kRun];
    LoadFloats(q.data, q.dtype, q_start + first, x);
    LoadFloats(keys.data, keys.dtype, key_start + first, y);
#pragma unroll
    for (int i = 0; i < kRun; ++i) sum += x[i] * y[i];
  }
  for (Index i = 0; !p.is_packed && i < p.size; ++i) {
    sum += LoadFloat(q.data, q.dtype, q_start + i * p.q.stride) *
           LoadFloat(keys.data, keys.dtype, key_start + i * p.keys.stride);
  }
  return sum;
}

// No score is negative, so their bits rank as they do.
__global__ void __launch_bounds__(kThreads) ScoreGroups(const Selection p) {
  for (Index item = ThreadIndex(); item < p.queries * p.room.value(); item += ThreadCount()) {
    Index query = item;
    const Index group = p.room.Split(query);
    query += p.first_query;
    const Index whole = p.group_size.Divide(p.TokensAt(query));
    if (group >= whole || whole <= p.most) continue;
    const Index key = p.keys.starts.Offset(p.NumberOf(query, group));
    float score = 0;
    for (Index head = 0; head < p.heads; ++head) {
      score += fmaxf(Dot(p, p.q.starts.Offset(query * p.heads + head), key), 0);
    }
    p.scores[item] = __float_as_uint(score);
  }
}

GPU_INLINE int CountReaching(const std::uint32_t* scores, Index count, std::uint32_t floor) {
  int reaching = 0;
  for (Index i = threadIdx.x; i < count; i += blockDim.x) reaching += scores[i] >= floor ? 1 : 0;
  return BlockReduce(reaching, Sum{});
}

// Of more than `p.most` groups.
GPU_INLINE void ListBest(const Selection& p, Index query, Index whole) {
  const std::uint32_t* scores = p.scores + (query - p.first_query) * p.room.value();
  std::uint32_t last = 0;
  for (std::uint32_t bit = 1U << 30; bit != 0; bit /= 2) {
    if (CountReaching(scores, whole, last | bit) >= p.most) last |= bit;
  }
  Index ties_left = p.most - CountReaching(scores, whole, last + 1);
  Index listed = 0;
  for (Index first = 0; first < whole; first += blockDim.x) {
    const Index group = first + threadIdx.x;
    const bool ties = group < whole && scores[group] == last;
    const RunningSum<int> tied = BlockScan(ties ? 1 : 0);
    const bool is_chosen = ties ? tied.before < ties_left : group < whole && scores[group] > last;
    const RunningSum<int> chosen = BlockScan(is_chosen ? 1 : 0);
    if (is_chosen) p.out_table.SetInteger(query, listed + chosen.before, p.NumberOf(query, group));
    ties_left -= tied.total;
    listed += chosen.total;
  }
}

__global__ void __launch_bounds__(kThreads) ListGroups(const Selection p) {
  for (Index block = blockIdx.x; block < p.queries; block += gridDim.x) {
    const Index query = p.first_query + block;
    Index whole = p.TokensAt(query);
    const Index rest = p.group_size.Split(whole);
    const Index chosen = Min(whole, p.most);
    const bool ranks = whole > p.most;
    if (ranks && chosen > 0) ListBest(p, query, whole);
    for (Index i = (ranks ? chosen : 0) + threadIdx.x; i <= p.most; i += blockDim.x) {
      const bool is_listed = i < chosen || (i == chosen && rest > 0);
      p.out_table.SetInteger(query, i, is_listed ? p.NumberOf(query, i < chosen ? i : whole) : 0);
    }
    if (threadIdx.x == 0) p.out_counts.SetInteger(0, query, chosen * p.group_size.value() + rest);
  }
}

void SelectKeyGroups(const Args& args, rt::Launch& launch) {
  Selection p{};
  p.q = RowsOf(args.q, launch);
  p.keys = RowsOf(args.k_cache, launch);
  p.is_packed = HasRunsOf(kRun, args.q) && HasRunsOf(kRun, args.k_cache);
  p.heads = Extent(args.q, 1);
  p.size = Extent(args.q, 2);
  p.table = StridedOf(args.block_table);
  p.sequences = StridedOf(args.sequences);
  p.positions = StridedOf(args.positions);
  p.last_sequence = Extent(args.block_table, 0) - 1;
  p.last_block = Extent(args.k_cache, 0) - 1;
  p.position_limit = Min(p.last_sequence, p.last_block) < 0 ? 0 : ops::PositionLimit(args);
  p.block_groups = Divisor(Extent(args.k_cache, 1));
  p.group_size = Divisor(args.group_size);
  p.out_table = StridedOf(args.out_table);
  p.out_counts = StridedOf(args.out_counts);
  p.most = Extent(args.out_table, 1) - 1;
  p.room = Divisor(p.position_limit / args.group_size);
  const Index queries = Extent(args.q, 0);
  const Index step = Clamp<Index>(kMostScores / p.room.value(), 1, queries);
  p.scores = launch.Scratch<std::uint32_t>(step * p.room.value());
  const Index threads = Min<Index>(RoundUp(p.room.value(), kGroupLanes), kThreads);
  for (; p.first_query < queries; p.first_query += step) {
    p.queries = Min(step, queries - p.first_query);
    LaunchKernel(ScoreGroups, BlocksFor(p.queries * p.room.value()), launch, p);
    LaunchKernel(ListGroups, Grid{BlocksFor(p.queries, 1), threads}, launch, p);
  }
}

void AddKeyGroupKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<SelectKeyGroups>());
}

const Registration kRegistration(AddKeyGroupKernel);

}  // namespace
}  // namespace infini::gpu
