#include "llm/layers/embedding.h"

namespace infini::llm {

Embedding::Embedding(const LayerContext& context, const WeightSpec& table, const WeightSpec* head,
                     bool runs_head)
    : context_(context),
      padded_count_(CeilDivide(table.rows, context.communicator.size())),
      tokens_(Clip(Range{context.communicator.rank(), 1} * padded_count_, table.rows)) {
  WeightStore& store = context.store;
  const bool tied = head != nullptr && !store.Has(*head);
  store.Plan(table_, padded_count_ + 1, context.formats.QuantizedFormat(tied),
             {store.PieceOf(table, tokens_)}, {.share_read = tied && runs_head ? 1.0 : 0.0});
  if (head == nullptr || tied || !runs_head) return;
  store.Plan(head_.emplace(), padded_count_, context.formats.QuantizedFormat(/*is_head=*/true),
             {store.PieceOf(*head, tokens_)});
}

void Embedding::Run(const Tensor& rows, const Tensor& out) const {
  table_.Gather(context_.queue, rows, out);
  context_.communicator.AllReduce(out, context_.queue);
}

}  // namespace infini::llm
