// Which part of a model belongs to which rank.
#pragma once

#include <cstddef>

#include "llm/checkpoint.h"

namespace infini::llm {

struct Range {
  std::size_t first = 0;
  std::size_t count = 0;

  Range operator*(std::size_t factor) const { return {first * factor, count * factor}; }
  bool Contains(std::size_t index) const { return index >= first && index - first < count; }
};

// Part `part` of `count` items dealt out in order; earlier parts get the extra ones.
Range Split(std::size_t count, std::size_t parts, std::size_t part);

struct Shard {
  Range heads;
  Range kv_heads;
  Range mlp;
  Range vocabulary;
  // The first rank's vocabulary count. Every rank pads to it, since all-gather needs equal parts.
  std::size_t padded_vocabulary = 0;
};

// Throws unless the model can be shared among that many ranks.
void CheckRankCount(const Architecture& architecture, std::size_t ranks);

Shard ShardOf(const Architecture& architecture, std::size_t ranks, std::size_t rank);

}  // namespace infini::llm
