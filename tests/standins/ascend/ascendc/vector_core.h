// The state of the vector core that this thread is playing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

#include "ascendc_model.h"

namespace ascendc_model {

constexpr std::size_t kBlockBytes = 32;
// A NaN in each of the three types.
constexpr std::byte kFiller{0xff};

enum class Stage { kFree, kAllocated, kQueued, kDequeued };

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

struct Buffer {
  int queue = 0;
  Position position = Position::kScratch;
  Stage stage = Stage::kFree;
  int lease = 0;
  std::vector<std::byte> bytes;
  // Copies happen as late as the queues allow: loads at DeQue, stores when the buffer is reused.
  std::vector<Copy> pending;
};

struct Queue {
  std::size_t depth = 0;
  std::deque<int> free;
  std::deque<int> queued;
};

// Bytes that a vector instruction may still be using.
struct Access {
  const std::byte* begin;
  const std::byte* end;
  bool writes;
};

struct Core {
  std::int64_t index = 0;
  std::int64_t count = 0;
  Memory memory = nullptr;
  bool has_pipe = false;
  std::size_t used_bytes = 0;
  std::deque<Buffer> buffers;
  std::deque<Queue> queues;
  std::vector<Access> unfinished;
  std::array<bool, 2> flags{};
  bool scalar_may_read = true;
  bool vector_may_run = true;
  std::int64_t overlapped_loads = 0;
};

Core& ThisCore();

inline void Require(bool holds, const char* rule) {
  if (!holds) throw std::runtime_error(std::string("AscendC: ") + rule);
}

inline std::size_t SizeOf(Type type) {
  if (type == Type::kByte) return 1;
  return type == Type::kFloat || type == Type::kWord ? 4 : 2;
}

// The buffer of a tensor that is still in hand.
Buffer& BufferOf(const Local& tensor);
// Its first `bytes`, which must start a block and fit.
std::byte* BytesOf(const Local& tensor, std::size_t bytes);

}  // namespace ascendc_model
