#include "llm/layers/embedding.h"

namespace infini::llm {

Embedding::Embedding(const LayerContext& context, const WeightSpec& table, const WeightSpec* head,
                     bool runs_head)
    : context_(context),
      padded_count_(CeilDivide(table.rows, context.communicator.size())),
      tokens_(Clip(Range{context.communicator.rank(), 1} * padded_count_, table.rows)),
      is_tied_(head != nullptr &&
               !(context.store.Has(*head) && context.store.PieceOf(*head, {}).stored->HasValues())),
      table_(context.store, padded_count_ + 1, {context.store.PieceOf(table, tokens_)},
             {.is_table = true, .use = {.share_read = is_tied_ && runs_head ? 1.0 : 0.0}}) {
  if (head == nullptr || !runs_head) return;
  WeightStore& store = context.store;
  std::vector<WeightPiece> own;
  if (store.Has(*head)) own.push_back(store.PieceOf(*head, tokens_));
  if (is_tied_) {
    head_.emplace(store, padded_count_, table_, own);
  } else {
    head_.emplace(store, padded_count_, own, Holding{});
  }
}

void Embedding::Run(const Tensor& rows, const Tensor& out) const {
  table_.Gather(rows, out);
  context_.communicator.AllReduce(out, context_.queue);
}

}  // namespace infini::llm
