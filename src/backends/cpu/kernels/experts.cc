// Taking tokens to their experts, and summing what comes back.

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/moe_align_block_size.h"
#include "ops/args/moe_sum.h"

namespace infini::cpu {
namespace {

// Negative for an entry that is dropped.
Index ExpertOf(const Tensor& ids, const std::optional<Tensor>& map, Index entry) {
  const Index id = IndexAt(ids, entry);
  return map && id >= 0 ? IndexAt(*map, id) : id;
}

void FillIndices(const Tensor& tensor, Index begin, Index end, Index value) {
  for (Index i = begin; i < end; ++i) SetIndexAt(tensor, i, value);
}

void MoeAlignBlockSize(const ops::MoeAlignBlockSizeArgs& args, rt::Launch& launch) {
  const Index entries = Count(args.topk_ids);
  // Each expert's count, then where its next entry goes.
  auto* next = launch.Scratch<Index>(args.num_experts);
  std::fill_n(next, args.num_experts, 0);
  for (Index i = 0; i < entries; ++i) {
    if (const Index expert = ExpertOf(args.topk_ids, args.expert_map, i); expert >= 0)
      ++next[expert];
  }
  Index blocks = 0;
  for (Index expert = 0; expert < args.num_experts; ++expert) {
    const Index own =
        CeilDiv(std::exchange(next[expert], blocks * args.block_size), args.block_size);
    FillIndices(args.experts_ids, blocks, blocks + own, expert);
    blocks += own;
  }
  FillIndices(args.experts_ids, blocks, Count(args.experts_ids), -1);
  FillIndices(args.sorted_token_ids, 0, Count(args.sorted_token_ids), entries);
  for (Index i = 0; i < entries; ++i) {
    const Index expert = ExpertOf(args.topk_ids, args.expert_map, i);
    if (expert >= 0) SetIndexAt(args.sorted_token_ids, next[expert]++, i);
  }
  SetIndexAt(args.num_tokens_post_pad, 0, blocks * args.block_size);
}

void MoeSum(const ops::MoeSumArgs& args, rt::Launch& /*launch*/) {
  const Tensor& output = args.output;
  const Index choices = Extent(args.input, 1);
  const Index width = Extent(output, 1);
  rt::VisitFloat(output.dtype(), [&]<typename T>(T) {
    ParallelFor(Extent(output, 0), (choices + 1) * width, [&](Index begin, Index end) {
      LocalMemory memory;
      const Rows<T> rows(args.input, memory);
      auto* sums = memory.Take<float>(width);
      for (Index token = begin; token < end; ++token) {
        std::fill_n(sums, width, 0.0F);
        for (Index entry = token * choices; entry < (token + 1) * choices; ++entry) {
          if (args.topk_ids && ExpertOf(*args.topk_ids, args.expert_map, entry) < 0) continue;
          ForEachVector(width, [sums, row = rows.Read(entry)](Index i, auto lanes) {
            lanes.Store(sums + i, lanes.Load(sums + i) + lanes.Load(row + i));
          });
        }
        Narrow(sums, width, Address(output, token * output.stride(0)), output.dtype(),
               output.stride(1));
      }
    });
  });
}

const Registration<MoeAlignBlockSize> kMoeAlignBlockSize;
const Registration<MoeSum> kMoeSum;

}  // namespace
}  // namespace infini::cpu
