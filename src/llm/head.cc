#include "llm/head.h"

#include <optional>
#include <utility>

namespace infini::llm {
namespace {

bool IsGreedy(const Sampling& sampling) {
  // Dividing by less could overflow, and would pick the best token anyway.
  constexpr double kLowestTemperature = 1e-6;
  return sampling.temperature < kLowestTemperature || sampling.top_k == 1 || sampling.top_p == 0;
}

}  // namespace

Head::Head(const Queue& queue, const Communicator& communicator, Tensor weight,
           std::size_t vocabulary)
    : queue_(queue),
      communicator_(communicator),
      weight_(std::move(weight)),
      vocabulary_(vocabulary) {
  const std::size_t row_size = vocabulary * sizeof(float);
  queue_.Zero(zeros_.Reserve(row_size), row_size);
  host_token_.Reserve(sizeof(std::int64_t));
}

Tensor Head::Logits(const Tensor& hidden) {
  const std::size_t ranks = communicator_.size();
  const std::size_t rows = hidden.size(0);
  const std::size_t part = weight_.size(0);
  Tensor logits = by_rank_.Hold({ranks, rows, part}, hidden.dtype(), queue_.device());
  queue_.Run<ops::Linear>(hidden, weight_, std::nullopt,
                          logits[static_cast<Tensor::Index>(communicator_.rank())]);
  communicator_.AllGather(logits, queue_);

  if (logits.dtype() != DataType::kFloat32 || (ranks > 1 && rows > 1)) {
    const Tensor transposed(logits.data(), {rows, ranks, part}, logits.dtype(), logits.device(),
                            {logits.stride(1), logits.stride(0), 1});
    logits = by_row_.Hold(transposed.shape(), DataType::kFloat32, queue_.device());
    queue_.Run<ops::Cast>(transposed, logits);
  }
  return Narrow(Reshape(logits, {rows, ranks * part}), 1, 0, vocabulary_);
}

std::int64_t Head::Sample(const Tensor& logits, Sampling sampling, std::int64_t draw) {
  const bool greedy = IsGreedy(sampling);
  const Tensor token =
      token_.Hold({1}, greedy ? DataType::kInt64 : DataType::kInt32, queue_.device());
  if (greedy) {
    queue_.Run<ops::Argmax>(logits, 1, false, token);
  } else {
    const Tensor zeros(zeros_.data(), logits.shape(), logits.dtype(), logits.device());
    queue_.Run<ops::Add>(zeros, logits, 1 / sampling.temperature, logits);
    queue_.Run<ops::TopKTopPSamplingFromLogits>(
        logits, Tensor(&sampling.top_k, {1}, DataType::kInt64, kHost),
        Tensor(&sampling.top_p, {1}, DataType::kFloat64, kHost), std::nullopt, "top_k_first", true,
        false, sampling.seed, draw, token);
  }
  void* result = host_token_.data();
  queue_.Download(result, token.data(), ByteCount(token));
  queue_.Synchronize();
  return greedy ? *static_cast<std::int64_t*>(result) : *static_cast<std::int32_t*>(result);
}

}  // namespace infini::llm
