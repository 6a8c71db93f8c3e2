#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "llm/checkpoint.h"
#include "llm/device.h"
#include "llm/formats.h"
#include "llm/matrix.h"
#include "llm/shard.h"
#include "llm/weight_store.h"

namespace infini::llm {

struct Projection {
  Matrix weight;
  std::optional<Tensor> bias;
};

struct LayerWeights {
  Tensor attention_norm;
  Projection query_key_value;
  std::optional<Tensor> query_norm;
  std::optional<Tensor> key_norm;
  Projection output;
  std::optional<Tensor> attention_output_norm;
  Tensor mlp_norm;
  Projection gate_up;
  Projection down;
  std::optional<Tensor> mlp_output_norm;
};

struct Footprint {
  Footprint& operator+=(const Footprint& other);

  std::size_t bytes = 0;
  // What one decode step reads.
  std::size_t bytes_per_token = 0;
  // Of the projections, the embedding and the head.
  std::size_t matrix_bytes = 0;
  std::size_t matrix_elements = 0;
};

// One rank's part of the weights: views of the memory that `store` will allocate.
struct Weights {
  Weights(const Architecture& architecture, const StoredTensors& stored, const Shard& shard,
          Quantization quantization, WeightStore& store);

  // Once the store has allocated.
  Matrix Head() const;
  Footprint Measure(const WeightStore& store) const;

  // The padded vocabulary, then a row of zeros for the tokens of other ranks.
  Matrix embedding;
  std::vector<LayerWeights> layers;
  Tensor final_norm;
  // Unless it is tied to the embedding.
  std::optional<Matrix> head;
};

}  // namespace infini::llm
