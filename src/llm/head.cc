#include "llm/head.h"

#include <algorithm>
#include <optional>

#include "llm/views.h"

namespace infini::llm {
namespace {

constexpr std::size_t kTokenBytes = sizeof(std::int64_t) + sizeof(std::int32_t);

bool IsGreedy(const Draw& draw) {
  const Sampling& sampling = draw.sampling;
  // Dividing by less could overflow, and would pick the best token anyway.
  constexpr double kLowestTemperature = 1e-6;
  return sampling.temperature < kLowestTemperature || sampling.top_k == 1 || sampling.top_p == 0;
}

}  // namespace

Head::Head(const Queue& queue, const Communicator& communicator, std::size_t vocabulary)
    : queue_(queue), communicator_(communicator), vocabulary_(vocabulary) {
  const std::size_t row_size = vocabulary * sizeof(float);
  queue_.Zero(zeros_.Reserve(row_size), row_size);
}

void Head::Reserve(std::size_t rows, DataType dtype) {
  const std::size_t count = communicator_.size() * rows * weight_.rows;
  by_rank_.Reserve(count * rt::ElementSize(dtype));
  if (Converts(rows, dtype)) by_row_.Reserve(count * sizeof(float));
  tokens_.Reserve(rows * kTokenBytes);
  host_tokens_.Reserve(rows * kTokenBytes);
}

bool Head::Converts(std::size_t rows, DataType dtype) const {
  return dtype != DataType::kFloat32 || (communicator_.size() > 1 && rows > 1);
}

void Head::Compute(const Tensor& hidden) {
  const std::size_t ranks = communicator_.size();
  const std::size_t rows = hidden.size(0);
  const std::size_t part = weight_.rows;
  const Tensor parts(by_rank_.data(), {ranks, rows, part}, hidden.dtype(), queue_.device());
  weight_.Multiply(queue_, hidden, std::nullopt,
                   parts[static_cast<Tensor::Index>(communicator_.rank())]);
  communicator_.AllGather(parts, queue_);
  if (!Converts(rows, parts.dtype())) return;
  const Tensor transposed(parts.data(), {rows, ranks, part}, parts.dtype(), parts.device(),
                          {parts.stride(1), parts.stride(0), 1});
  queue_.Run<ops::Cast>(
      transposed, Tensor(by_row_.data(), transposed.shape(), DataType::kFloat32, parts.device()));
}

Tensor Head::Logits(std::size_t rows, DataType dtype) const {
  const Buffer& memory = Converts(rows, dtype) ? by_row_ : by_rank_;
  const Tensor padded(memory.data(), {rows, communicator_.size() * weight_.rows},
                      DataType::kFloat32, queue_.device());
  return Narrow(padded, 1, 0, vocabulary_);
}

void Head::QueueDraws(const Tensor& logits, std::span<const Draw> draws) const {
  const std::size_t rows = draws.size();
  const Device device = queue_.device();
  const Tensor best(tokens_.data(), {rows}, DataType::kInt64, device);
  const Tensor drawn(tokens_.data() + ByteCount(best), {rows}, DataType::kInt32, device);
  if (std::ranges::any_of(draws, IsGreedy)) queue_.Run<ops::Argmax>(logits, 1, false, best);
  // A call has one seed, and a row's token must not depend on its place in the batch.
  for (std::size_t index = 0; index < rows; ++index) {
    if (IsGreedy(draws[index])) continue;
    const Sampling& sampling = draws[index].sampling;
    const Tensor row = Narrow(logits, 0, index, 1);
    queue_.Run<ops::Add>(Tensor(zeros_.data(), row.shape(), row.dtype(), device), row,
                         1 / sampling.temperature, row);
    queue_.Run<ops::TopKTopPSamplingFromLogits>(
        row, Tensor(const_cast<std::int64_t*>(&sampling.top_k), {1}, DataType::kInt64, kHost),
        Tensor(const_cast<double*>(&sampling.top_p), {1}, DataType::kFloat64, kHost), std::nullopt,
        "top_k_first", true, false, sampling.seed, draws[index].number, Narrow(drawn, 0, index, 1));
  }
  queue_.Download(host_tokens_.data(), tokens_.data(), rows * kTokenBytes);
}

void Head::ReadDraws(std::span<const Draw> draws, std::span<std::int64_t> tokens) const {
  const auto* best = reinterpret_cast<const std::int64_t*>(host_tokens_.data());
  const auto* drawn = reinterpret_cast<const std::int32_t*>(best + draws.size());
  for (std::size_t row = 0; row < draws.size(); ++row) {
    tokens[row] = IsGreedy(draws[row]) ? best[row] : drawn[row];
  }
}

}  // namespace infini::llm
