#pragma once

#include <cstddef>
#include <span>

#include "llm/device.h"
#include "llm/shard.h"
#include "llm/step.h"

namespace infini::llm {

// Which keys the rows of queries see.
struct AttentionInputs {
  Tensor block_table;
  Tensor key_counts;
  // Prefix sums of the counts of queries and of keys.
  Tensor query_bounds;
  Tensor key_bounds;
  std::size_t most_queries = 0;
  std::size_t most_keys = 0;
};

// A step as the operators want it.
struct StepInputs {
  std::size_t tokens = 0;
  std::size_t outputs = 0;
  Tensor embedding_rows;
  Tensor positions;
  Tensor slots;
  AttentionInputs attention;
  // Set if some of the tokens, but not all, need a result.
  Tensor output_rows;
  AttentionInputs output_attention;
};

// Sends all of a step's inputs to the device in one copy. Decode steps of one shape find them at
// the same addresses, until the next `Reserve`.
class StepUploader {
 public:
  StepUploader(const Queue& queue, const Shard& shard, const rt::Capabilities& capabilities);

  void Reserve(const StepRoom& room);

  // Writes the inputs in host memory. The previous step must be over.
  StepInputs Stage(const Step& step);
  void Upload() const { queue_.Upload(device_.data(), host_.data(), used_); }

 private:
  // Lays out the next array, and returns where to write it.
  template <typename T>
  T* Place(Tensor& tensor, const Tensor::Shape& shape, bool on_host = false);
  void StageTokens(const Step& step, StepInputs& inputs);
  void StageOutputs(const Step& step, StepInputs& inputs);
  AttentionInputs StageAttention(std::span<const Step::Part> parts, std::size_t table_width);

  const Queue& queue_;
  Shard shard_;
  std::size_t block_size_;
  bool lengths_on_host_;
  Buffer host_{Buffer::Place::kPinned};
  Buffer device_;
  std::size_t used_ = 0;
};

}  // namespace infini::llm
