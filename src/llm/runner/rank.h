#pragma once

#include <cstddef>
#include <span>

#include "llm/cache/block_cache.h"
#include "llm/device/mailboxes.h"
#include "llm/layers/stack.h"
#include "llm/runner/head.h"
#include "llm/runner/layout.h"
#include "llm/runner/sampler.h"
#include "llm/runner/step.h"
#include "llm/runner/step_graphs.h"
#include "llm/runner/step_inputs.h"

namespace infini::llm {

// A rank's place among the others.
struct Seat {
  Layout layout;
  // Among all ranks.
  std::size_t number;
  // To those of its stage, and to those of others if there are any.
  const Communicator& communicator;
  Mailbox* mailbox;
};

// How a step is to be run.
struct Pass {
  StepShape shape;
  bool replays;
  // Of logits, at a time.
  std::size_t rows;
};

// One device's part of the model. It knows of the other ranks only through its seat, so
// they may live anywhere. Its device must be current whenever it is used or destroyed.
class Rank {
 public:
  Rank(const StackSpec& spec, const StoredTensors& stored, const Formats& formats,
       const Seat& seat);

  const Seat& seat() const { return seat_; }
  const Communicator& communicator() const { return seat_.communicator; }
  Queue& queue() { return queue_; }
  const WeightStore& store() const { return store_; }
  PagedState& state(CachePart part) {
    return part == CachePart::kMain ? stack_.state() : stack_.side();
  }
  RotaryTables& rotary_tables() { return stack_.rotary_tables(); }
  Head& head() { return head_; }
  Sampler& sampler() { return sampler_; }
  StepGraphs& graphs() { return graphs_; }

  Footprint footprint() const { return store_.Measure(); }
  void AllocateWeights();

  // Moves what graphs point into, so there must be none.
  void ReserveRoom(const StepRoom& room);

  // A collective. Takes a step that there is room for from the stage before to the stage after. The
  // drawer's sampler then has the results.
  void Run(const Step& step, const Pass& pass, bool writes_logits);

  // Records a decode step, for `Run` to replay in all of its shape. False if that cannot be done.
  bool Capture(const Step& step, StepShape shape);

 private:
  void QueueStage(const Step& step, const StepInputs& inputs, const Pass& pass, bool writes_logits,
                  bool draws);
  void DownloadRows(const Tensor& logits, std::span<const Output> outputs) const;
  // The letter must live until the queue has been synchronised.
  Letter TakeOver(std::size_t tokens) const;
  void HandOver(std::size_t tokens) const;

  Formats formats_;
  Seat seat_;
  Queue queue_;
  WeightStore store_;
  Stack stack_;
  StepUploader uploader_;
  Head head_;
  Sampler sampler_{queue_};
  StepGraphs graphs_{queue_, communicator()};
};

}  // namespace infini::llm
