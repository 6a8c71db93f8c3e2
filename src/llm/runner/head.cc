#include "llm/runner/head.h"

#include <optional>

#include "llm/device/views.h"

namespace infini::llm {

Head::Head(const Queue& queue, const Communicator& communicator, const Constants& constants,
           const StackSpec& spec)
    : queue_(queue),
      communicator_(communicator),
      constants_(constants),
      vocabulary_(spec.vocabulary()),
      cap_(spec.logit_cap) {}

void Head::Reserve(std::size_t rows, DataType dtype) {
  const std::size_t count = communicator_.size() * rows * weight_->rows();
  by_rank_.Reserve(count * rt::ElementSize(dtype));
  if (Converts(rows, dtype)) by_row_.Reserve(count * sizeof(float));
}

bool Head::Converts(std::size_t rows, DataType dtype) const {
  return dtype != DataType::kFloat32 || (communicator_.size() > 1 && rows > 1);
}

void Head::Compute(const Tensor& hidden) {
  const std::size_t ranks = communicator_.size();
  const std::size_t rows = hidden.size(0);
  const std::size_t part = weight_->rows();
  const Tensor parts(by_rank_.data(), {ranks, rows, part}, hidden.dtype(), queue_.device());
  weight_->Multiply(hidden, std::nullopt, parts[static_cast<Tensor::Index>(communicator_.rank())]);
  communicator_.AllGather(parts, queue_);
  if (Converts(rows, parts.dtype())) {
    const Tensor transposed(parts.data(), {rows, ranks, part}, parts.dtype(), parts.device(),
                            {parts.stride(1), parts.stride(0), 1});
    queue_.Run<ops::Cast>(
        transposed, Tensor(by_row_.data(), transposed.shape(), DataType::kFloat32, parts.device()));
  }
  if (cap_ != 0) Cap(Logits(rows, parts.dtype()));
}

// tanh(x) is 2 sigmoid(2 x) - 1.
void Head::Cap(const Tensor& logits) const {
  constants_.Scale(logits, 2 / cap_, logits);
  queue_.Run<ops::Sigmoid>(logits, logits);
  queue_.Run<ops::Add>(logits, constants_.one(), -0.5, logits);
  constants_.Scale(logits, 2 * cap_, logits);
}

Tensor Head::Logits(std::size_t rows, DataType dtype) const {
  const Buffer& memory = Converts(rows, dtype) ? by_row_ : by_rank_;
  const Tensor padded(memory.data(), {rows, communicator_.size() * weight_->rows()},
                      DataType::kFloat32, queue_.device());
  return Narrow(padded, 1, 0, vocabulary_);
}

}  // namespace infini::llm
