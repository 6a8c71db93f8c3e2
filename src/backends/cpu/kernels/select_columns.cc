#include "ops/args/select_columns.h"

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

template <typename Bits>
void Select(const ops::SelectColumnsArgs& args) {
  const Index width = Extent(args.out, -1);
  const Index depth = Extent(args.input, -1);
  const Index repeats = Rank(args.out) > Rank(args.input) ? Extent(args.out, 1) : 1;
  ParallelFor(RowCount(args.out), 2 * width, [&](Index begin, Index end) {
    LocalMemory memory;
    const Rows<Bits> inputs(args.input, memory);
    const Rows<Bits> outs(args.out, memory);
    const Rows<std::int32_t> orders(args.sources, memory);
    for (Index row = begin; row < end; ++row) {
      const Index expert = args.expert_ids ? IndexAt(*args.expert_ids, row) : 0;
      const bool is_known = expert >= 0 && expert < Extent(args.sources, 0);
      const std::int32_t* sources = orders.Read(is_known ? expert : 0);
      const Bits* input = inputs.Read(row / repeats);
      Bits* out = outs.Target(row);
      for (Index k = 0; k < width; ++k) {
        out[k] = is_known && sources[k] >= 0 && sources[k] < depth ? input[sources[k]] : 0;
      }
      outs.Commit(row);
    }
  });
}

void SelectColumns(const ops::SelectColumnsArgs& args, rt::Launch& /*launch*/) {
  (args.out.element_size() == 4 ? Select<std::uint32_t> : Select<std::uint16_t>)(args);
}

const Registration<SelectColumns> kSelectColumns;

}  // namespace
}  // namespace infini::cpu
