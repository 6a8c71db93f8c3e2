#include "llm/runner/step_inputs.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

constexpr std::size_t kAlignment = 64;
// The operators skip it.
constexpr std::int32_t kNoSlot = -1;

}  // namespace

StepUploader::StepUploader(const Queue& queue, const Stack& stack, const StackSpec& spec)
    : queue_(queue),
      stack_(stack),
      has_windows_(WidestWindow(spec) > 0),
      is_recurrent_(IsRecurrent(spec)),
      short_context_(ShortContext(spec)),
      block_size_(rt::GetCapabilities(queue.device()).kv_block_size),
      lengths_on_host_(rt::GetCapabilities(queue.device()).lengths_on_host) {}

void StepUploader::Reserve(const StepRoom& room) {
  // There are no more sequences than tokens.
  const std::size_t array = RoundUp((room.tokens + 1) * sizeof(std::int64_t), kAlignment);
  const std::size_t table = RoundUp(room.table_entries * sizeof(std::int32_t), kAlignment);
  const std::size_t attention = (has_windows_ ? 2 : 1) * table + 3 * array;
  std::size_t size = 8 * array + 2 * attention;
  for (const Lookup& lookup : stack_.lookups().all()) size += lookup.width * array;
  host_.Reserve(size);
  device_.Reserve(size);
}

template <typename T>
T* StepUploader::Place(Tensor& tensor, const Tensor::Shape& shape, bool on_host) {
  constexpr DataType kType = sizeof(T) == 4 ? DataType::kInt32 : DataType::kInt64;
  void* staged = host_.data() + used_;
  tensor = on_host ? Tensor(staged, shape, kType, kHost)
                   : Tensor(device_.data() + used_, shape, kType, queue_.device());
  used_ += RoundUp(ByteCount(tensor), kAlignment);
  return static_cast<T*>(staged);
}

StepInputs StepUploader::Stage(const Step& step, StepShape shape) {
  used_ = 0;
  StepInputs inputs;
  const std::size_t padding = shape.sequences - step.parts.size();
  inputs.tokens = step.tokens + padding;
  inputs.outputs = step.outputs.size() + padding;
  StageTokens(step, inputs);
  if (is_recurrent_) StageStates(step, shape, inputs);
  StageLookups(step, inputs);
  inputs.attention = StageAttention(step.parts, shape);
  // A graph keeps this bound, and serves every step of its shape.
  if (step.Decodes()) inputs.attention.most_keys = shape.table_width * block_size_;
  if (inputs.outputs > 0 && inputs.outputs < inputs.tokens) {
    StageOutputs(step, shape.table_width, inputs);
  }
  return inputs;
}

std::int64_t StepUploader::SlotOf(const std::vector<Block>& blocks, std::size_t position) const {
  return static_cast<std::int64_t>(blocks[position / block_size_] * block_size_ +
                                   position % block_size_);
}

std::uint64_t StepUploader::RotaryRowOf(const Step::Part& part, std::size_t position) const {
  return position + (part.is_long ? short_context_ : 0);
}

void StepUploader::StageTokens(const Step& step, StepInputs& inputs) {
  auto* rows = Place<std::uint64_t>(inputs.embedding_rows, {inputs.tokens});
  auto* positions = Place<std::uint64_t>(inputs.positions, {inputs.tokens});
  for (const Step::Part& part : step.parts) {
    for (std::size_t position = part.start; position < part.end(); ++position) {
      *rows++ = stack_.RowOf(static_cast<std::size_t>(part.text[position]));
      *positions++ = RotaryRowOf(part, position);
    }
  }
  std::fill_n(rows, inputs.tokens - step.tokens, 0);
  std::fill_n(positions, inputs.tokens - step.tokens, 0);
  StageSlots(step, &BlockTable::blocks, inputs.tokens, inputs.slots);
  if (has_windows_) StageSlots(step, &BlockTable::window, inputs.tokens, inputs.window_slots);
}

void StepUploader::StageSlots(const Step& step, Blocks blocks, std::size_t tokens, Tensor& tensor) {
  auto* slots = Place<std::int64_t>(tensor, {tokens});
  for (const Step::Part& part : step.parts) {
    for (std::size_t position = part.start; position < part.end(); ++position) {
      *slots++ = SlotOf(part.table->*blocks, position);
    }
  }
  std::fill_n(slots, tokens - step.tokens, kNoSlot);
}

void StepUploader::StageStates(const Step& step, StepShape shape, StepInputs& inputs) {
  auto* reads = Place<std::int32_t>(inputs.read_slots, {shape.sequences});
  auto* writes = Place<std::int32_t>(inputs.write_slots, {inputs.tokens});
  std::fill_n(reads, shape.sequences, kNoSlot);
  std::fill_n(writes, inputs.tokens, kNoSlot);
  for (const Step::Part& part : step.parts) {
    *reads++ = part.table->source;
    for (const auto& [length, slot] : part.table->states) {
      if (length > part.start && length <= part.end()) writes[length - part.start - 1] = slot;
    }
    writes += part.count();
  }
}

void StepUploader::StageLookups(const Step& step, StepInputs& inputs) {
  static constexpr Token kPadding[] = {0};
  for (const Lookup& lookup : stack_.lookups().all()) {
    auto* next = Place<std::int32_t>(inputs.lookups.emplace_back(), {inputs.tokens * lookup.width});
    const auto write = [&](const TokenPlace& place) {
      lookup.write(place, {std::exchange(next, next + lookup.width), lookup.width});
    };
    std::size_t sequence = 0;
    for (const Step::Part& part : step.parts) {
      for (std::size_t position = part.start; position < part.end(); ++position) {
        write({part.text.first(position + 1), sequence, SlotOf(part.table->blocks, position)});
      }
      ++sequence;
    }
    for (std::size_t row = step.tokens; row < inputs.tokens; ++row) {
      write({kPadding, sequence++, kNoSlot});
    }
  }
}

void StepUploader::StageOutputs(const Step& step, std::size_t table_width, StepInputs& inputs) {
  auto* rows = Place<std::uint64_t>(inputs.output_rows, {inputs.outputs});
  auto* positions = Place<std::uint64_t>(inputs.output_positions, {inputs.outputs});
  std::vector<Step::Part> tails;
  std::size_t end = 0;
  for (const Step::Part& part : step.parts) {
    end += part.count();
    if (part.outputs == 0) continue;
    for (std::size_t left = part.outputs; left > 0; --left) {
      *rows++ = end - left;
      *positions++ = RotaryRowOf(part, part.end() - left);
    }
    tails.emplace_back(part).start = part.end() - part.outputs;
  }
  inputs.output_attention = StageAttention(tails, {tails.size(), table_width});
}

// Every entry is a block that exists, whether or not any query sees it.
void StepUploader::StageTable(std::span<const Step::Part> parts, Blocks blocks, StepShape shape,
                              Tensor& tensor) {
  auto* table = Place<std::int32_t>(tensor, {shape.sequences, shape.table_width});
  std::fill_n(table, tensor.numel(), 0);
  for (const Step::Part& part : parts) {
    const auto own = std::span(part.table->*blocks).first(CeilDivide(part.end(), block_size_));
    std::ranges::replace_copy(own, table, kNoBlock, 0);
    table += shape.table_width;
  }
}

AttentionInputs StepUploader::StageAttention(std::span<const Step::Part> parts, StepShape shape) {
  const std::size_t count = shape.sequences;
  AttentionInputs inputs;
  StageTable(parts, &BlockTable::blocks, shape, inputs.block_table);
  if (has_windows_) StageTable(parts, &BlockTable::window, shape, inputs.window_table);
  auto* key_counts = Place<std::uint32_t>(inputs.key_counts, {count}, lengths_on_host_);
  auto* query_bounds = Place<std::uint32_t>(inputs.query_bounds, {count + 1}, lengths_on_host_);
  auto* key_bounds = Place<std::uint32_t>(inputs.key_bounds, {count + 1}, lengths_on_host_);
  query_bounds[0] = key_bounds[0] = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t queries = i < parts.size() ? parts[i].count() : 1;
    const std::size_t keys = i < parts.size() ? parts[i].end() : 1;
    key_counts[i] = static_cast<std::uint32_t>(keys);
    query_bounds[i + 1] = query_bounds[i] + static_cast<std::uint32_t>(queries);
    key_bounds[i + 1] = key_bounds[i] + key_counts[i];
    inputs.most_queries = std::max(inputs.most_queries, queries);
    inputs.most_keys = std::max(inputs.most_keys, keys);
  }
  return inputs;
}

}  // namespace infini::llm
