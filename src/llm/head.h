// From the last hidden states to logits, and from those to a token.
#pragma once

#include <cstddef>
#include <cstdint>

#include "llm/communicator.h"
#include "llm/device.h"

namespace infini::llm {

struct Sampling {
  // 0 picks the best token.
  double temperature = 0;
  // 0 and 1 keep every token.
  std::int64_t top_k = 0;
  double top_p = 1;
  std::int64_t seed = 0;
};

class Head {
 public:
  Head(const Queue& queue, const Communicator& communicator, Tensor weight, std::size_t vocabulary);

  // A collective. Gives every rank f32 `[rows, vocabulary]`, whose rows may be padded.
  Tensor Logits(const Tensor& hidden);

  // Draws from one row of logits, and waits for the result. `draw` tells a seed's draws apart.
  std::int64_t Sample(const Tensor& logits, Sampling sampling, std::int64_t draw);

 private:
  const Queue& queue_;
  const Communicator& communicator_;
  Tensor weight_;
  std::size_t vocabulary_;
  Buffer by_rank_;
  Buffer by_row_;
  Buffer zeros_;
  Buffer token_;
  Buffer host_token_{Buffer::Place::kPinned};
};

}  // namespace infini::llm
