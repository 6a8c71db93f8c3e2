// A model as the decoder sees it, whatever its family calls things.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "infini/rt.h"

namespace infini::llm {

struct Architecture {
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t mlp_width = 0;
  std::size_t heads = 0;
  std::size_t kv_heads = 0;
  std::size_t head_size = 0;
  std::size_t vocabulary = 0;
  std::size_t context = 0;
  float norm_epsilon = 0;
  // Radians per position, for each rotated pair. The rest of a head is left as it is.
  std::vector<float> rotary_frequencies;
  // Whether a pair is two neighbours, or one element from each half of the rotated part.
  bool rotary_interleaved = false;
};

// A row-major matrix in a file. A vector has one column.
struct StoredTensor {
  std::string path;
  std::size_t offset = 0;
  rt::DataType dtype = rt::DataType::kFloat32;
  std::size_t rows = 0;
  std::size_t columns = 0;
};

// By role: "embedding", "final_norm", "head" unless it is tied, and after a layer's number and a
// dot "attention_norm", "query", "key", "value", "output", "mlp_norm", "gate", "up" and "down".
// A layer may have "query_norm" and "key_norm", for each head before its rotation, and
// "attention_output_norm" and "mlp_output_norm", for a branch before it joins the residual.
// A projection's bias, if it has one, adds ".bias". Shapes must agree with the architecture.
using StoredTensors = std::map<std::string, StoredTensor>;

}  // namespace infini::llm
