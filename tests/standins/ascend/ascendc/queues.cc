// The unified buffer, its queues, and copies to and from global memory.
#include <algorithm>
#include <cstring>

#include "vector_core.h"

namespace ascendc_model {
namespace {

constexpr std::size_t kUnifiedBufferBytes = 196608;
constexpr std::size_t kMostBuffers = 64;
constexpr int kMostBuffersAtAPosition = 8;
constexpr std::size_t kMostBlocks = 4095;
constexpr std::size_t kLongestBlock = 2097151;

std::size_t RoundUp(std::size_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

Queue& QueueOf(int queue) {
  Require(queue >= 0, "a queue needs InitBuffer first");
  return ThisCore().queues.at(queue);
}

Buffer& BufferIn(int queue, const Local& tensor) {
  Buffer& buffer = BufferOf(tensor);
  Require(buffer.queue == queue, "the tensor belongs to another queue");
  return buffer;
}

void FinishCopies(Buffer& buffer) {
  for (const Copy& copy : buffer.pending) std::memcpy(copy.to, copy.from, copy.bytes);
  buffer.pending.clear();
}

// Calls `body(local, global)` with both ends of each block.
template <typename Body>
void ForEachBlock(const Local& local, const Global& global, const Blocks& blocks,
                  const Body& body) {
  Require(blocks.count >= 1 && blocks.count <= kMostBlocks, "blockCount must be 1 to 4095");
  Require(blocks.bytes >= 1 && blocks.bytes <= kLongestBlock, "blockLen must be 1 to 2097151");
  Require(blocks.bytes % SizeOf(local.type) == 0, "blockLen must be whole elements");
  const std::size_t local_step = RoundUp(blocks.bytes) + blocks.local_gap * kBlockBytes;
  const std::size_t global_step = blocks.bytes + blocks.global_gap;
  const std::size_t span = (blocks.count - 1) * global_step + blocks.bytes;
  Require(span <= global.bytes, "the copy passes the end of its global tensor");
  std::byte* near = BytesOf(local, (blocks.count - 1) * local_step + RoundUp(blocks.bytes));
  auto* far = static_cast<std::byte*>(ThisCore().memory(global.data, span));
  for (std::size_t block = 0; block < blocks.count; ++block) {
    body(near + block * local_step, far + block * global_step);
  }
}

void FinishBlock() {
  for (Buffer& buffer : ThisCore().buffers) {
    Require(buffer.position == Position::kScratch || buffer.stage == Stage::kFree,
            "a tensor was never freed");
    FinishCopies(buffer);
  }
  Require(ThisCore().flags == std::array<bool, 2>{}, "a flag was set and never waited for");
}

}  // namespace

Core& ThisCore() {
  thread_local Core core;
  return core;
}

Buffer& BufferOf(const Local& tensor) {
  Require(tensor.buffer >= 0, "the tensor has no buffer");
  Buffer& buffer = ThisCore().buffers.at(tensor.buffer);
  Require(buffer.lease == tensor.lease && buffer.stage != Stage::kFree, "the tensor was freed");
  Require(buffer.stage != Stage::kQueued, "the tensor is still in its queue");
  return buffer;
}

std::byte* BytesOf(const Local& tensor, std::size_t bytes) {
  Buffer& buffer = BufferOf(tensor);
  Require(tensor.offset % kBlockBytes == 0, "an operand must start on a 32-byte boundary");
  Require(tensor.offset + bytes <= buffer.bytes.size(), "an operand passes the end of its buffer");
  return buffer.bytes.data() + tensor.offset;
}

std::int64_t BlockIndex() { return ThisCore().index; }
std::int64_t BlockCount() { return ThisCore().count; }

void OpenPipe() {
  Require(!ThisCore().has_pipe, "a kernel has one TPipe");
  ThisCore().has_pipe = true;
}

int MakeQueue(Position position, int depth, int buffers, std::size_t bytes) {
  Core& core = ThisCore();
  Require(buffers > 0 && bytes > 0, "InitBuffer needs a buffer of some size");
  Require(core.buffers.size() + buffers <= kMostBuffers, "a kernel has at most 64 buffers");
  const auto alike = std::ranges::count(core.buffers, position, &Buffer::position) + buffers;
  Require(position == Position::kScratch || alike <= kMostBuffersAtAPosition,
          "the queues of one position have at most 8 buffers");
  core.used_bytes += buffers * RoundUp(bytes);
  Require(core.used_bytes <= kUnifiedBufferBytes, "the buffers do not fit the unified buffer");
  const int id = static_cast<int>(core.queues.size());
  Queue& queue = core.queues.emplace_back();
  queue.depth = depth;
  for (int made = 0; made < buffers; ++made) {
    queue.free.push_back(static_cast<int>(core.buffers.size()));
    Buffer& buffer = core.buffers.emplace_back();
    buffer.queue = id;
    buffer.position = position;
    buffer.bytes.resize(RoundUp(bytes));
  }
  return id;
}

Local Allocate(int queue, Type type) {
  std::deque<int>& free = QueueOf(queue).free;
  Require(!free.empty(), "AllocTensor found no free buffer");
  const int index = free.front();
  free.pop_front();
  Buffer& buffer = ThisCore().buffers[index];
  FinishCopies(buffer);
  std::memset(buffer.bytes.data(), static_cast<int>(kFiller), buffer.bytes.size());
  buffer.stage = Stage::kAllocated;
  return {index, ++buffer.lease, 0, type};
}

void Enqueue(int queue, const Local& tensor) {
  Buffer& buffer = BufferIn(queue, tensor);
  Require(buffer.stage == Stage::kAllocated, "EnQue takes a newly allocated tensor");
  Require(QueueOf(queue).queued.size() < QueueOf(queue).depth, "EnQue found the queue full");
  buffer.stage = Stage::kQueued;
  QueueOf(queue).queued.push_back(tensor.buffer);
}

Local Dequeue(int queue, Type type) {
  std::deque<int>& queued = QueueOf(queue).queued;
  Require(!queued.empty(), "DeQue found the queue empty");
  const int index = queued.front();
  queued.pop_front();
  Buffer& buffer = ThisCore().buffers[index];
  FinishCopies(buffer);
  buffer.stage = Stage::kDequeued;
  return {index, buffer.lease, 0, type};
}

void Free(int queue, const Local& tensor) {
  BufferIn(queue, tensor).stage = Stage::kFree;
  QueueOf(queue).free.push_back(tensor.buffer);
}

void Load(const Local& to, const Global& from, const Blocks& blocks, bool padded) {
  Buffer& buffer = BufferOf(to);
  Require(!padded, "the stand-in has no left or right padding");
  Require(buffer.position == Position::kInput && buffer.stage == Stage::kAllocated,
          "a load needs a newly allocated VECIN tensor");
  if (!QueueOf(buffer.queue).queued.empty()) ++ThisCore().overlapped_loads;
  ForEachBlock(to, from, blocks, [&](std::byte* local, const std::byte* global) {
    buffer.pending.push_back({local, global, blocks.bytes});
  });
}

void Store(const Global& to, const Local& from, const Blocks& blocks) {
  Buffer& buffer = BufferOf(from);
  Require(buffer.position == Position::kOutput && buffer.stage == Stage::kDequeued,
          "a store needs a dequeued VECOUT tensor");
  Require(ThisCore().vector_may_run, "a store after scalar work needs a barrier");
  ThisCore().scalar_may_read = false;
  ForEachBlock(from, to, blocks, [&](const std::byte* local, std::byte* global) {
    buffer.pending.push_back({global, local, blocks.bytes});
  });
}

const void* GlobalPlace(const Global& tensor, std::size_t offset, std::size_t bytes) {
  Require(offset + bytes <= tensor.bytes, "GetValue passes the end of its global tensor");
  std::byte* address = static_cast<std::byte*>(tensor.data) + offset;
  Require(reinterpret_cast<std::uintptr_t>(address) % bytes == 0, "GetValue is misaligned");
  return ThisCore().memory(address, bytes);
}

std::int64_t RunBlocks(const Kernel& kernel, std::uint32_t blocks, Memory memory) {
  std::int64_t overlapped_loads = 0;
  // Backwards, since blocks have no order.
  for (std::int64_t index = std::int64_t{blocks} - 1; index >= 0; --index) {
    Core& core = ThisCore() = {};
    core.index = index;
    core.count = blocks;
    core.memory = memory;
    kernel.Run();
    FinishBlock();
    overlapped_loads += core.overlapped_loads;
  }
  return overlapped_loads;
}

}  // namespace ascendc_model
