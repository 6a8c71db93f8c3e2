#include "llm/layers/attention.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "llm/layers/indexer.h"
#include "llm/layers/linear.h"
#include "llm/layers/norm.h"

namespace infini::llm {
namespace {

struct HeadShare {
  Range queries;
  Range keys;
};

// Whole KV heads while there are enough. Otherwise several ranks hold a copy of the same one, and
// share out its query heads.
HeadShare ShareOfHeads(const AttentionSpec& spec, std::size_t ranks, std::size_t rank) {
  const std::size_t group = spec.heads / spec.kv_heads;
  if (ranks <= spec.kv_heads) {
    const Range keys = Split(spec.kv_heads, ranks, rank);
    return {keys * group, keys};
  }
  std::size_t kv_head = 0;
  while (!Split(ranks, spec.kv_heads, kv_head).Contains(rank)) ++kv_head;
  const Range holders = Split(ranks, spec.kv_heads, kv_head);
  const Range queries = Split(group, holders.count, rank - holders.first);
  return {{kv_head * group + queries.first, queries.count}, {kv_head, 1}};
}

// The queries, the keys and the values, and then the gates.
std::vector<LinearPart> ProjectionsOf(const AttentionSpec& spec, HeadShare share) {
  const std::size_t size = spec.head_size;
  std::vector<LinearPart> parts;
  const auto add_halves = [&](std::size_t half) {
    for (std::size_t i = 0; i < share.queries.count; ++i) {
      parts.push_back({spec.query, {(2 * (share.queries.first + i) + half) * size, size}});
    }
  };
  spec.is_gated ? add_halves(0) : parts.push_back({spec.query, share.queries * size});
  if (spec.key && spec.value) {
    parts.push_back({*spec.key, share.keys * size});
    parts.push_back({*spec.value, share.keys * size});
  }
  if (spec.is_gated) add_halves(1);
  return parts;
}

class Attention final : public Layer {
 public:
  Attention(const LayerContext& context, const AttentionSpec& spec, HeadShare share)
      : context_(context),
        heads_(share.queries.count),
        new_heads_(spec.key ? share.keys.count : 0),
        head_size_(spec.head_size),
        scale_(spec.scale),
        window_(spec.window),
        is_at_side_(spec.window && context.side_holds_windows),
        is_gated_(spec.is_gated),
        projections_(context, ProjectionsOf(spec, share)),
        query_norm_(Norm::IfAny(context, spec.query_norm)),
        key_norm_(Norm::IfAny(context, spec.key_norm)),
        value_norm_(Norm::IfAny(context, spec.value_norm)),
        output_(context, spec.output, share.queries * head_size_),
        rotation_(context.rotary_tables.For(spec.rotary)),
        query_rotation_(context.rotary_tables.For(spec.query_rotary)),
        keys_(AddCache(share, spec.cache, "keys")),
        values_(AddCache(share, spec.cache, "values")) {
    if (spec.indexer) indexer_.emplace(context, *spec.indexer, rotation_);
    if (!spec.sinks) return;
    context.store.Plan(sinks_.emplace(), {heads_},
                       {context.store.PieceOf(*spec.sinks, share.queries)}, DataType::kFloat32);
  }

  bool Remembers() const override { return new_heads_ > 0; }
  bool SkipsRows() const override { return !is_gated_ && !indexer_; }

  std::size_t ScratchBytes(std::size_t rows) const override {
    Scratch counter(context_.queue.device());
    Take(counter, rows);
    return counter.used() + (indexer_ ? indexer_->ScratchBytes(rows) : 0);
  }

  void Run(const StepInputs& step, const Tensor& input, Scratch scratch,
           const Tensor& out) const override {
    Activations x = Take(scratch, input.size(0));
    projections_.Run(input, x.projected);
    Normalize(x.projected);
    RotateAndRemember(step, x);
    const std::size_t rows = out.size(0);
    if (rows == 0) return;
    if (rows < step.tokens) {
      // The kept queries go where the result would, and the result where they were.
      const Tensor kept = Narrow(x.attended, 0, 0, rows);
      context_.queue.Run<ops::Embedding>(step.output_rows, Narrow(x.projected, 1, 0, kept.size(1)),
                                         kept);
      x.attended = Reshape(x.projected, kept.shape());
      x.projected = kept;
      Attend(step.output_attention, keys_, values_, x);
    } else if (const auto chosen = indexer_ ? indexer_->Run(step, input, scratch) : std::nullopt) {
      Attend(*chosen, indexer_->InGroups(keys_), indexer_->InGroups(values_), x);
    } else {
      Attend(step.attention, keys_, values_, x);
    }
    if (is_gated_) Gate(x);
    output_.Run(x.attended, out);
  }

 private:
  struct Activations {
    // As `ProjectionsOf` orders them.
    Tensor projected;
    Tensor attended;
    // Keys and values in the cache's dtype, if that is another.
    Tensor rounded;
  };

  const Tensor& AddCache(HeadShare share, const std::string& name, const char* part) const {
    PagedState& state = is_at_side_ ? context_.side : context_.state;
    return state.Add({state.block_size(), share.keys.count, head_size_}, context_.formats.cache,
                     name.empty() ? name : name + part);
  }

  Activations Take(Scratch& scratch, std::size_t rows) const {
    const DataType dtype = context_.formats.activations;
    const DataType cache = context_.formats.cache;
    return {scratch.Take(rows, projections_.outputs(), dtype),
            scratch.Take(rows, output_.inputs(), dtype),
            scratch.Take(rows, cache == dtype ? 0 : 2 * new_heads_ * head_size_, cache)};
  }

  Tensor Heads(const Tensor& rows, Range heads) const {
    return SplitColumns(rows, heads * head_size_, head_size_);
  }

  Tensor Queries(const Tensor& projected) const { return Heads(projected, {0, heads_}); }
  Tensor Keys(const Tensor& projected) const { return Heads(projected, {heads_, new_heads_}); }
  Tensor Values(const Tensor& projected) const {
    return Heads(projected, {heads_ + new_heads_, new_heads_});
  }
  const Tensor& Slots(const StepInputs& step) const {
    return is_at_side_ ? step.window_slots : step.slots;
  }

  void Normalize(const Tensor& projected) const {
    if (query_norm_) query_norm_->Run(Queries(projected), Queries(projected));
    if (!Remembers()) return;
    if (key_norm_) key_norm_->Run(Keys(projected), Keys(projected));
    if (value_norm_) value_norm_->Run(Values(projected), Values(projected));
  }

  void RotateAndRemember(const StepInputs& step, const Activations& x) const {
    const Tensor queries = Queries(x.projected);
    if (!Remembers()) {
      return (query_rotation_.exists() ? query_rotation_ : rotation_).Run(step.positions, queries);
    }
    const Tensor keys = Keys(x.projected);
    if (query_rotation_.exists()) {
      query_rotation_.Run(step.positions, queries);
      rotation_.Run(step.positions, keys);
    } else if (rotation_.exists() && keys_.dtype() == keys.dtype()) {
      return rotation_.RunAndCache(step.positions, queries, keys, Values(x.projected), Slots(step),
                                   keys_, values_);
    } else {
      rotation_.Run(step.positions, queries, keys);
    }
    Remember(step, x);
  }

  void Remember(const StepInputs& step, const Activations& x) const {
    Tensor both = Heads(x.projected, {heads_, 2 * new_heads_});
    if (x.rounded.dtype() != both.dtype()) {
      const Tensor rounded = Reshape(x.rounded, both.shape());
      context_.queue.Run<ops::Cast>(both, rounded);
      both = rounded;
    }
    const Tensor& one = context_.constants.one();
    context_.queue.Run<ops::ReshapeAndCacheFlash>(Narrow(both, 1, 0, new_heads_),
                                                  Narrow(both, 1, new_heads_, new_heads_),
                                                  Slots(step), one, one, "auto", keys_, values_);
  }

  void Attend(const AttentionInputs& inputs, const Tensor& keys, const Tensor& values,
              const Activations& x) const {
    constexpr std::nullopt_t kNone = std::nullopt;
    // An indexer's choice has no bounds of keys.
    const auto if_bounded = [&]<typename T>(T value) {
      return inputs.most_keys > 0 ? std::optional<T>(std::move(value)) : kNone;
    };
    context_.queue.Run<ops::PagedAttention>(
        Queries(x.projected), keys, values, inputs.query_bounds, inputs.key_counts,
        is_at_side_ ? inputs.window_table : inputs.block_table, scale_, window_, /*softcap=*/0.0,
        sinks_, "auto", /*k_scale=*/kNone, /*v_scale=*/kNone, MayRound(context_.formats),
        if_bounded(inputs.key_bounds), static_cast<std::int64_t>(inputs.most_queries),
        if_bounded(static_cast<std::int64_t>(inputs.most_keys)), Heads(x.attended, {0, heads_}));
  }

  void Gate(const Activations& x) const {
    const std::size_t width = x.attended.size(1);
    const Tensor gates = Narrow(x.projected, 1, projections_.outputs() - width, width);
    context_.queue.Run<ops::Sigmoid>(gates, gates);
    context_.queue.Run<ops::Mul>(x.attended, gates, x.attended);
  }

  const LayerContext& context_;
  std::size_t heads_;
  // Of the keys that it computes.
  std::size_t new_heads_;
  std::size_t head_size_;
  std::optional<double> scale_;
  std::optional<std::int64_t> window_;
  bool is_at_side_;
  bool is_gated_;
  Linear projections_;
  std::optional<Norm> query_norm_;
  std::optional<Norm> key_norm_;
  std::optional<Norm> value_norm_;
  Linear output_;
  Rotation rotation_;
  Rotation query_rotation_;
  const Tensor& keys_;
  const Tensor& values_;
  std::optional<Tensor> sinks_;
  std::optional<Indexer> indexer_;
};

}  // namespace

std::unique_ptr<Layer> MakeLayer(const LayerContext& context, const AttentionSpec& spec) {
  const Communicator& group = context.communicator;
  return std::make_unique<Attention>(context, spec, ShareOfHeads(spec, group.size(), group.rank()));
}

}  // namespace infini::llm
