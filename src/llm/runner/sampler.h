// From a step's logits to its tokens and their logprobs, through the operator `sample`.
#pragma once

#include <cstddef>
#include <span>

#include "llm/device/device.h"
#include "llm/runner/step.h"

namespace infini::llm {

// How a step's results lie in memory: its time, then tokens, logprobs, top tokens and top logprobs.
struct DrawnLayout {
  explicit DrawnLayout(std::span<const Output> outputs = {});

  // Of the arrays, whose elements all have four bytes.
  std::size_t Offset(std::size_t array) const;
  std::size_t size() const;
  Drawn Read(const std::byte* bytes) const;

  // 0 if the step draws nothing.
  std::size_t rows = 0;
  bool scores = false;
  std::size_t top = 0;
};

class Sampler {
 public:
  explicit Sampler(const Queue& queue);

  // Lays out the results of a step. False if it draws nothing.
  bool Start(std::span<const Output> outputs);

  // `logits` has a row for each of the outputs from `first` on.
  void QueueDraws(const Tensor& logits, std::size_t first) const;
  void QueueDownload() const;

  // The results in host memory. They are whole once the queue has been synchronised.
  std::span<std::byte> bytes() const { return {on_host_.data(), layout_.size()}; }
  void set_seconds(double seconds);

 private:
  const Queue& queue_;
  Buffer on_device_;
  Buffer on_host_{Buffer::Place::kPinned};
  std::span<const Output> outputs_;
  DrawnLayout layout_;
};

}  // namespace infini::llm
