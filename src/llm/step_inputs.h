#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "llm/device.h"
#include "llm/shard.h"

namespace infini::llm {

// One pass through the model: the next tokens of a sequence.
struct Step {
  std::span<const std::int64_t> tokens;
  // The tokens already in the cache.
  std::size_t start = 0;
  std::span<const std::int32_t> blocks;
  // How many of the last tokens need a result: none, one or all.
  std::size_t outputs = 0;
};

// A step as the operators want it.
struct StepInputs {
  Tensor embedding_rows;
  Tensor positions;
  Tensor slots;
  Tensor block_table;
  // Prefix sums of the counts of tokens and of keys.
  Tensor token_bounds;
  Tensor key_bounds;
  std::size_t keys = 0;
};

// Sends all of a step's inputs to the device in one copy.
class StepUploader {
 public:
  StepUploader(const Queue& queue, const Shard& shard, const rt::Capabilities& capabilities);

  // The previous step must be over.
  StepInputs Upload(const Step& step);

 private:
  const Queue& queue_;
  Shard shard_;
  std::size_t block_size_;
  bool lengths_on_host_;
  Buffer host_{Buffer::Place::kPinned};
  Buffer device_;
};

}  // namespace infini::llm
