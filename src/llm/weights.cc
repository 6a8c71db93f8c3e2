#include "llm/weights.h"

#include <initializer_list>
#include <string>
#include <utility>

namespace infini::llm {
namespace {

class Planner {
 public:
  struct Rows {
    std::string role;
    Range range;
  };

  Planner(const StoredTensors& stored, WeightStore& store) : stored_(stored), store_(store) {}

  void Vector(Tensor& tensor, const std::string& role) const {
    const StoredTensor& stored = stored_.at(role);
    store_.Plan(tensor, {stored.rows}, {RowsOf(role, {0, stored.rows})});
  }

  void PaddedRows(Tensor& tensor, const Rows& rows, std::size_t height) const {
    store_.Plan(tensor, {height, stored_.at(rows.role).columns}, {RowsOf(rows.role, rows.range)});
  }

  // Some outputs of each of several projections, fused into one.
  void Outputs(Projection& projection, std::initializer_list<Rows> parts) const {
    std::vector<WeightStore::Piece> weights;
    std::vector<WeightStore::Piece> biases;
    std::size_t height = 0;
    for (const auto& [role, range] : parts) {
      weights.push_back(RowsOf(role, range));
      if (stored_.contains(role + ".bias")) biases.push_back(RowsOf(role + ".bias", range));
      height += range.count;
    }
    store_.Plan(projection.weight, {height, weights.front().columns.count}, weights);
    if (!biases.empty()) store_.Plan(projection.bias.emplace(), {height}, biases);
  }

  // Some inputs of a projection. The ranks' results are summed, so only one adds the bias.
  void Inputs(Projection& projection, const std::string& role, Range columns) const {
    const StoredTensor& stored = stored_.at(role);
    store_.Plan(projection.weight, {stored.rows, columns.count},
                {{stored, {0, stored.rows}, columns}});
    if (columns.first == 0 && stored_.contains(role + ".bias")) {
      Vector(projection.bias.emplace(), role + ".bias");
    }
  }

 private:
  WeightStore::Piece RowsOf(const std::string& role, Range rows) const {
    const StoredTensor& stored = stored_.at(role);
    return {stored, rows, {0, stored.columns}};
  }

  const StoredTensors& stored_;
  WeightStore& store_;
};

}  // namespace

Weights::Weights(const Architecture& architecture, const StoredTensors& stored, const Shard& shard,
                 WeightStore& store)
    : layers(architecture.layers) {
  const Planner plan(stored, store);
  const Range queries = shard.heads * architecture.head_size;
  const Range keys = shard.kv_heads * architecture.head_size;
  const bool tied = !stored.contains("head");

  plan.PaddedRows(embedding, {"embedding", shard.vocabulary}, shard.padded_vocabulary + 1);
  for (std::size_t index = 0; index < layers.size(); ++index) {
    LayerWeights& layer = layers[index];
    const std::string prefix = std::to_string(index) + ".";
    plan.Vector(layer.attention_norm, prefix + "attention_norm");
    plan.Outputs(layer.query_key_value,
                 {{prefix + "query", queries}, {prefix + "key", keys}, {prefix + "value", keys}});
    plan.Inputs(layer.output, prefix + "output", queries);
    plan.Vector(layer.mlp_norm, prefix + "mlp_norm");
    plan.Outputs(layer.gate_up, {{prefix + "gate", shard.mlp}, {prefix + "up", shard.mlp}});
    plan.Inputs(layer.down, prefix + "down", shard.mlp);
  }
  plan.Vector(final_norm, "final_norm");
  if (!tied) plan.PaddedRows(head, {"head", shard.vocabulary}, shard.padded_vocabulary);

  store.Allocate();
  if (tied) head = Narrow(embedding, 0, 0, shard.padded_vocabulary);
}

}  // namespace infini::llm
