// A causal decoder, shared among tensor-parallel ranks.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "llm/checkpoint.h"
#include "llm/device.h"
#include "llm/head.h"
#include "llm/kv_cache.h"

namespace infini::llm {

class RankGroup;
struct Step;

using Tokens = std::span<const std::int64_t>;

// Called between pieces of long work, with no lock held. It stops the work by throwing.
using Poll = std::function<void()>;

// Any thread may use it; their steps take turns.
class Decoder {
 public:
  // Ranks take consecutive devices from `device` on. `dtype` is that of the activations. In a job
  // of `ranks` processes each holds one rank, and all must make the same calls in the same order.
  Decoder(Architecture architecture, const StoredTensors& stored, Device device, std::size_t ranks,
          std::optional<DataType> dtype, const Poll& poll);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  const Architecture& architecture() const { return architecture_; }
  DataType dtype() const { return dtype_; }

  // Throws unless the tokens are in the vocabulary, and fit in the context after `start` others.
  void CheckTokens(Tokens tokens, std::size_t start = 0) const;

  // How many cache blocks each rank has memory for.
  std::size_t cache_blocks() const { return cache_blocks_; }

 private:
  friend class Sequence;

  // Holds nothing in a forked process that cannot use the ranks.
  std::unique_lock<std::mutex> TryLock();
  std::unique_lock<std::mutex> Lock();

  // Gives a block table room for `length` tokens. Needs the lock.
  void Reserve(std::vector<std::int32_t>& blocks, std::size_t length);

  Architecture architecture_;
  DataType dtype_;
  std::size_t block_size_;
  std::atomic<pid_t> process_;
  std::mutex mutex_;
  BlockPool pool_;
  std::atomic<std::size_t> cache_blocks_{0};
  std::size_t positions_ = 0;
  std::unique_ptr<RankGroup> ranks_;
};

// A text in the cache of a decoder, which must outlive it. For one thread at a time.
class Sequence {
 public:
  explicit Sequence(Decoder& decoder) : decoder_(decoder) {}
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence() { Clear(); }

  // Appends tokens, and draws the one that follows them.
  std::int64_t Sample(Tokens tokens, const Sampling& sampling, const Poll& poll);

  // Appends tokens, and writes a row of logits for each.
  void Logits(Tokens tokens, float* out, const Poll& poll);

  // Forgets the text and returns its blocks.
  void Clear();

 private:
  // Calls `run` under the decoder's lock with each chunk, and the count of tokens before it.
  void Append(Tokens tokens, const Poll& poll, const std::function<void(Step, std::size_t)>& run);

  Decoder& decoder_;
  std::vector<std::int32_t> blocks_;
  std::size_t length_ = 0;
};

}  // namespace infini::llm
