#include "llm/step_inputs.h"

#include <algorithm>
#include <bit>

namespace infini::llm {

StepUploader::StepUploader(const Queue& queue, const Shard& shard,
                           const rt::Capabilities& capabilities)
    : queue_(queue),
      shard_(shard),
      block_size_(capabilities.kv_block_size),
      lengths_on_host_(capabilities.lengths_on_host) {}

StepInputs StepUploader::Upload(const Step& step) {
  constexpr std::size_t kAlignment = 64;
  constexpr std::size_t kArrays = 6;
  const std::size_t count = step.tokens.size();
  StepInputs inputs;
  inputs.keys = step.start + count;
  const std::size_t blocks = CeilDivide(inputs.keys, block_size_);

  const std::size_t capacity = std::bit_ceil(3 * count * sizeof(std::int64_t) +
                                             blocks * sizeof(std::int32_t) + kArrays * kAlignment);
  host_.Reserve(capacity);
  device_.Reserve(capacity);
  std::size_t used = 0;
  // Lays out the next array, and returns where to write it.
  const auto place = [&](Tensor& tensor, const Tensor::Shape& shape, DataType dtype,
                         bool on_host = false) -> void* {
    const std::size_t offset = used;
    tensor = on_host ? Tensor(host_.data() + offset, shape, dtype, kHost)
                     : Tensor(device_.data() + offset, shape, dtype, queue_.device());
    used += RoundUp(ByteCount(tensor), kAlignment);
    return host_.data() + offset;
  };
  const auto place_per_token = [&](Tensor& tensor) {
    return static_cast<std::uint64_t*>(place(tensor, {count}, DataType::kInt64));
  };
  const auto place_bounds = [&](Tensor& tensor, std::size_t end) {
    auto* bounds =
        static_cast<std::int32_t*>(place(tensor, {2}, DataType::kInt32, lengths_on_host_));
    bounds[0] = 0;
    bounds[1] = static_cast<std::int32_t>(end);
  };

  std::uint64_t* rows = place_per_token(inputs.embedding_rows);
  std::uint64_t* positions = place_per_token(inputs.positions);
  std::uint64_t* slots = place_per_token(inputs.slots);
  for (std::size_t i = 0; i < count; ++i) {
    const auto token = static_cast<std::size_t>(step.tokens[i]);
    const std::size_t position = step.start + i;
    rows[i] = shard_.vocabulary.Contains(token) ? token - shard_.vocabulary.first
                                                : shard_.padded_vocabulary;
    positions[i] = position;
    slots[i] = step.blocks[position / block_size_] * block_size_ + position % block_size_;
  }
  std::copy_n(step.blocks.begin(), blocks,
              static_cast<std::int32_t*>(place(inputs.block_table, {1, blocks}, DataType::kInt32)));
  place_bounds(inputs.token_bounds, count);
  place_bounds(inputs.key_bounds, inputs.keys);

  queue_.Upload(device_.data(), host_.data(), used);
  return inputs;
}

}  // namespace infini::llm
