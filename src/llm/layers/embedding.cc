#include "llm/layers/embedding.h"

namespace infini::llm {

Embedding::Embedding(const LayerContext& context, const WeightSpec& table, const WeightSpec& head,
                     Ends runs)
    : context_(context),
      padded_count_(CeilDivide(table.rows, context.communicator.size())),
      tokens_(Clip(Range{context.communicator.rank(), 1} * padded_count_, table.rows)),
      width_(table.columns) {
  WeightStore& store = context.store;
  std::vector<WeightPiece> own;
  if (runs.head && store.Has(head)) own.push_back(store.PieceOf(head, tokens_));
  const bool is_tied = runs.head && (own.empty() || !own.front().stored->HasValues());
  if (runs.table || is_tied) {
    table_.emplace(store, padded_count_ + 1, std::vector{store.PieceOf(table, tokens_)},
                   Holding{.is_table = true, .use = {.share_read = is_tied ? 1.0 : 0.0}});
  }
  if (is_tied) {
    head_.emplace(store, padded_count_, *table_, own);
  } else if (runs.head) {
    head_.emplace(store, padded_count_, own, Holding{});
  }
}

void Embedding::Run(const Tensor& rows, const Tensor& out) const {
  table_.value().Gather(rows, out);
  context_.communicator.AllReduce(out, context_.queue);
}

}  // namespace infini::llm
