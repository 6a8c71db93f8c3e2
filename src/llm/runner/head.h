// From the last hidden states to logits.
#pragma once

#include <cstddef>

#include "llm/device/communicator.h"
#include "llm/device/device.h"
#include "llm/layers/constants.h"
#include "llm/layers/specs.h"
#include "llm/weights/projection.h"

namespace infini::llm {

class Head {
 public:
  Head(const Queue& queue, const Communicator& communicator, const Constants& constants,
       const StackSpec& spec);

  void set_weight(const Projection* weight) { weight_ = weight; }

  // Makes room for that many rows of activations.
  void Reserve(std::size_t rows, DataType dtype);

  // A collective. Gives every rank the logits.
  void Compute(const Tensor& hidden);

  // Where `Compute` puts them: f32 `[rows, vocabulary]`, whose rows may be padded.
  Tensor Logits(std::size_t rows, DataType dtype) const;

 private:
  // Whether the gathered logits need another type or order.
  bool Converts(std::size_t rows, DataType dtype) const;

  void Cap(const Tensor& logits) const;

  const Queue& queue_;
  const Communicator& communicator_;
  const Constants& constants_;
  const Projection* weight_ = nullptr;
  std::size_t vocabulary_;
  double cap_;
  Buffer by_rank_;
  Buffer by_row_;
};

}  // namespace infini::llm
