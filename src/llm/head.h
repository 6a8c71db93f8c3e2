// From the last hidden states to logits, and from those to a token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "llm/communicator.h"
#include "llm/device.h"
#include "llm/matrix.h"

namespace infini::llm {

struct Sampling {
  // 0 picks the best token.
  double temperature = 0;
  // 0 and 1 keep every token.
  std::int64_t top_k = 0;
  double top_p = 1;
  std::int64_t seed = 0;
};

struct Draw {
  Sampling sampling;
  // Tells a seed's draws apart.
  std::int64_t number = 0;
};

class Head {
 public:
  Head(const Queue& queue, const Communicator& communicator, std::size_t vocabulary);

  void set_weight(const Matrix& weight) { weight_ = weight; }

  // Makes room for that many rows of activations.
  void Reserve(std::size_t rows, DataType dtype);

  // A collective. Gives every rank the logits.
  void Compute(const Tensor& hidden);

  // Where `Compute` puts them: f32 `[rows, vocabulary]`, whose rows may be padded.
  Tensor Logits(std::size_t rows, DataType dtype) const;

  // Draws from each row of logits, which it may change. `draws` must last until the queue has been
  // synchronised, after which `ReadDraws` gives the tokens.
  void QueueDraws(const Tensor& logits, std::span<const Draw> draws) const;
  void ReadDraws(std::span<const Draw> draws, std::span<std::int64_t> tokens) const;

 private:
  // Whether the gathered logits need another type or order.
  bool Converts(std::size_t rows, DataType dtype) const;

  const Queue& queue_;
  const Communicator& communicator_;
  Matrix weight_;
  std::size_t vocabulary_;
  Buffer by_rank_;
  Buffer by_row_;
  Buffer zeros_;
  // Each row's best token as int64, then each row's drawn one as int32.
  Buffer tokens_;
  Buffer host_tokens_{Buffer::Place::kPinned};
};

}  // namespace infini::llm
