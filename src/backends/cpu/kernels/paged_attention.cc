// The decoder's attention, reduced to `Sequence`s.

#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/registration.h"
#include "ops/args/primitive_paged_attention.h"

namespace infini::cpu {
namespace {

void PagedAttention(const ops::PrimitivePagedAttentionArgs& args, rt::Launch& /*launch*/) {
  std::vector<Sequence> sequences;
  sequences.reserve(args.key_counts.numel());
  for (Index b = 0; b < Count(args.key_counts); ++b) {
    const Index start = IndexAt(args.query_bounds, b);
    const Index queries = IndexAt(args.query_bounds, b + 1) - start;
    const Index keys = IndexAt(args.key_counts, b);
    sequences.push_back({.q = rt::Narrow(args.q, 0, start, queries),
                         .out = rt::Narrow(args.out, 0, start, queries),
                         .k = args.k_cache,
                         .v = args.v_cache,
                         .block_table = rt::Select(args.block_table, 0, b),
                         .keys = keys,
                         .first_position = keys - queries});
  }
  Attend(sequences,
         {.scale = ScaleOf(std::nullopt, args.q), .right = 0, .may_round = args.may_round});
}

const Registration<PagedAttention> kPagedAttention;

}  // namespace
}  // namespace infini::cpu
