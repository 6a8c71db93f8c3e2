// One rank's share of a model, from tokens to the hidden states that the head takes; or of a stage
// of that way.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

#include "llm/layers/branch.h"
#include "llm/layers/embedding.h"
#include "llm/layers/layer_inputs.h"

namespace infini::llm {

// Throws unless the model can be shared among that many ranks.
void CheckRankCount(const StackSpec& spec, std::size_t ranks);

// The dtype that the checkpoint is said to have.
DataType StoredDtype(const StackSpec& spec, const StoredTensors& stored);

// Attending to that many keys is as much work as a token's products.
double KeysPerToken(const StackSpec& spec);

bool IsRecurrent(const StackSpec& spec);
// 0 unless the side of the cache holds windows. Beside recurrent state, they are ordinary blocks.
std::size_t WidestWindow(const StackSpec& spec);
// A longer text has other rotary frequencies. 0 if none has.
std::size_t ShortContext(const StackSpec& spec);

class Stack {
 public:
  // Plans the weights in `store`, which has yet to allocate and load them.
  Stack(const Queue& queue, const Communicator& communicator, const Formats& formats,
        WeightStore& store, const StackSpec& spec, Range branches);

  bool is_first() const { return is_first_; }
  bool is_last() const { return is_last_; }
  // What a step is to give for a token, as its row of the embedding.
  std::size_t RowOf(std::size_t token) const { return embedding_ ? embedding_->RowOf(token) : 0; }
  // Only the last stage has one.
  const Projection* HeadWeight() const { return embedding_ ? embedding_->Head() : nullptr; }
  const Constants& constants() const { return constants_; }
  const Lookups& lookups() const { return lookups_; }
  PagedState& state() { return state_; }
  PagedState& side() { return side_; }
  RotaryTables& rotary_tables() { return rotary_tables_; }

  // For steps of up to that many tokens.
  void ReserveActivations(std::size_t rows);

  // A collective. In the last stage, it returns a row for each of the step's outputs.
  Tensor Run(StepInputs step) const;

  // Where `Run` leaves what the next stage goes on from, and finds what the one before has left.
  std::vector<Tensor> Handover(std::size_t tokens) const;

 private:
  struct Activations {
    Tensor residual;
    // Its memory would hold a residual.
    Tensor hidden;
    Tensor injection;
    Tensor layer_inputs;
  };

  Activations Take(Scratch& scratch, std::size_t rows) const;
  // Returns the first layer's input.
  Tensor Embed(const StepInputs& step, const Activations& x, const Activations& spare,
               Scratch scratch) const;
  // Returns the layer's input.
  Tensor Read(const Reader& reader, const Activations& x, Scratch scratch) const;
  // Adds `out` to the residual, and reads that for the next branch.
  Tensor WriteAndRead(const Branch& branch, const Tensor& out, const Reader& next,
                      const Activations& x, Scratch scratch) const;
  // Moves the rows of the step's outputs, and makes it a step of those alone.
  Activations KeepOutputs(StepInputs& step, const Activations& from, const Activations& to) const;

  PagedState state_;
  PagedState side_;
  RotaryTables rotary_tables_;
  Lookups lookups_;
  Constants constants_;
  LayerContext context_;
  bool is_first_;
  bool is_last_;
  std::size_t width_;
  std::size_t layer_inputs_width_;
  std::size_t streams_;
  double embedding_scale_;
  double logit_scale_;
  // In the first stage, and for its head in the last.
  std::optional<Embedding> embedding_;
  std::optional<LayerInputs> layer_inputs_;
  std::deque<Branch> branches_;
  // The next stage's first, if there is one, so that a cut changes no operator.
  Reader final_reader_;
  // After it, later tokens need nothing of a row. Only the last stage has one.
  const Layer* last_with_cache_ = nullptr;
  Buffer activation_memory_;
};

}  // namespace infini::llm
