#pragma once

#include <optional>
#include <vector>

#include "llm/checkpoint.h"
#include "llm/device.h"
#include "llm/shard.h"
#include "llm/weight_store.h"

namespace infini::llm {

struct Projection {
  Tensor weight;
  std::optional<Tensor> bias;
};

struct LayerWeights {
  Tensor attention_norm;
  Projection query_key_value;
  Projection output;
  Tensor mlp_norm;
  Projection gate_up;
  Projection down;
};

// One rank's part of the weights: views of the memory that this has `store` allocate.
struct Weights {
  Weights(const Architecture& architecture, const StoredTensors& stored, const Shard& shard,
          WeightStore& store);

  // The padded vocabulary, then a row of zeros for the tokens of other ranks.
  Tensor embedding;
  std::vector<LayerWeights> layers;
  Tensor final_norm;
  Tensor head;
};

}  // namespace infini::llm
