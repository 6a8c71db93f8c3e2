#pragma once

#include <cstddef>

#include "llm/checkpoint.h"
#include "llm/communicator.h"
#include "llm/device.h"
#include "llm/head.h"
#include "llm/kv_cache.h"
#include "llm/shard.h"
#include "llm/step_inputs.h"
#include "llm/weight_store.h"
#include "llm/weights.h"

namespace infini::llm {

// One device's part of the model. It knows of the other ranks only through its communicator, so
// they may live anywhere. Its device must be current whenever it is used or destroyed.
class Rank {
 public:
  Rank(const Architecture& architecture, const StoredTensors& stored, Device device, DataType dtype,
       const Communicator& communicator);

  const Communicator& communicator() const { return communicator_; }
  const Queue& queue() const { return queue_; }
  const WeightStore& store() const { return store_; }
  Head& head() { return head_; }

  // Makes room for that many cache blocks, and for sequences of that length.
  void Reserve(std::size_t blocks, std::size_t positions);

  // A collective. Queues a step, and returns the normalised hidden states of its outputs. The
  // queue must be synchronised before the next one.
  Tensor Forward(const Step& step);

 private:
  // Each has a row per token.
  struct Activations {
    Tensor residual;
    Tensor hidden;
    Tensor query_key_value;
    Tensor attended;
    Tensor gate_up;
    Tensor gated;

    void KeepLast(std::size_t rows);
  };

  Activations HoldActivations(std::size_t rows);
  void Embed(const StepInputs& inputs, const Tensor& out);
  Tensor Heads(const Tensor& rows, Range heads) const;
  void RotateAndCache(std::size_t layer, const StepInputs& inputs, const Activations& x) const;
  void Attend(std::size_t layer, const StepInputs& inputs, const Activations& x) const;
  void Project(const Tensor& input, const Projection& projection, const Tensor& out) const;
  void AddBranch(const Activations& x, const Tensor& next_norm) const;

  Architecture architecture_;
  DataType dtype_;
  const Communicator& communicator_;
  rt::Capabilities capabilities_;
  Shard shard_;
  Queue queue_;
  WeightStore store_;
  Weights weights_;
  KvCache cache_;
  StepUploader uploader_;
  Head head_;
  Buffer rotary_memory_;
  Tensor rotary_table_;
  std::size_t rotary_positions_ = 0;
  Buffer activation_memory_;
  Buffer embedding_memory_;
};

}  // namespace infini::llm
