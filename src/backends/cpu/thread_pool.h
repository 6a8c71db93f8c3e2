// The CPU's threads. The caller works too and chunks are claimed, so a late worker delays nobody.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

#include "infini/export.h"

namespace infini::cpu {

class Team;

// The threads that the calling thread's parallel loops may use, itself included.
INFINI_EXPORT int ThreadCount();

INFINI_EXPORT void RunChunks(std::int64_t count, void (*run)(const void* body, std::int64_t chunk),
                             const void* body);

// Calls `body(chunk)` for each chunk in [0, count), starting them in order, and returns when all
// are done. An exception from one is thrown here. While another loop has the threads, and inside
// a chunk, the caller does all the work.
template <typename Body>
void ParallelChunks(std::int64_t count, const Body& body) {
  if (count == 1) return body(0);
  const auto run = [](const void* erased, std::int64_t chunk) {
    (*static_cast<const Body*>(erased))(chunk);
  };
  RunChunks(count, run, &body);
}

// Calls `body(begin, end)` on ranges that cover [0, count). An item costs about as much as
// touching `cost` elements; a job too small to repay the hand-over stays on the caller.
template <typename Body>
void ParallelFor(std::int64_t count, std::int64_t cost, const Body& body) {
  constexpr std::int64_t kChunkCost = 16384;
  constexpr std::int64_t kChunksPerThread = 8;
  const std::int64_t grain = cost >= kChunkCost ? 1 : kChunkCost / std::max<std::int64_t>(cost, 1);
  std::int64_t chunks = count < 2 * grain ? 1 : count / grain;
  if (chunks > 1) chunks = std::min(chunks, kChunksPerThread * ThreadCount());
  ParallelChunks(chunks, [&](std::int64_t chunk) {
    const std::int64_t begin = chunk * (count / chunks) + std::min(chunk, count % chunks);
    body(begin, begin + count / chunks + (chunk < count % chunks ? 1 : 0));
  });
}

// Calls `body(begin, end)` on ranges of at least `least` items that shrink as the work runs out.
// For loops that pay for each start: the ranges are few, yet the threads finish together.
template <typename Body>
void ParallelTapered(std::int64_t count, std::int64_t least, const Body& body) {
  const std::int64_t threads = std::min<std::int64_t>(ThreadCount(), count / least);
  if (threads <= 1) return body(0, count);
  std::atomic<std::int64_t> next{0};
  ParallelChunks(threads, [&](std::int64_t /*chunk*/) {
    for (std::int64_t begin = next.load(); begin < count;) {
      const std::int64_t share = std::max(least, (count - begin) * 2 / (3 * threads));
      const std::int64_t end = std::min(count, begin + share);
      if (!next.compare_exchange_weak(begin, end)) continue;
      body(begin, end);
      begin = next.load();
    }
  });
}

// The share of the threads that belongs to one of `ranks` ranks in this process.
class INFINI_EXPORT RankThreads {
 public:
  RankThreads(int rank, int ranks);

  // From now on, and while this object lives, the calling thread's loops use this share. Cheap
  // enough to call before every collective.
  void Adopt() const;

 private:
  std::shared_ptr<Team> team_;
};

}  // namespace infini::cpu
